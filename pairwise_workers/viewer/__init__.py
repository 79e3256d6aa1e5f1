"""`pairwise view`: pages about the runs of a store folder, rendered on the server."""
