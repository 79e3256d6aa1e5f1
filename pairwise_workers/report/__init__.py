"""Reports of a result, one file per format."""
