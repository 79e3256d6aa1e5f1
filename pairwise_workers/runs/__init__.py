"""A run that exists: its handle, and following, resuming and saving it."""
