"""All Redis keys and scripts."""
