"""From a caller's arguments to a checked run that is under way."""
