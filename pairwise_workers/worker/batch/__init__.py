"""Batch runs on a worker. `driver.py` tells how they work."""
