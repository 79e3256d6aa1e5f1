"""The release. A worker serves only runs of its own version."""

__version__ = "0.2.0"
