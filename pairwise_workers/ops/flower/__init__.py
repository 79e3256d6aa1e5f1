"""Flower, with pages of our own. `server.serve_flower` runs it."""
