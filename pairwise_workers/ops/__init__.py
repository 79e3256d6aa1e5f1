"""Tools for those who operate a fleet."""
