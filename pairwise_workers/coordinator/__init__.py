"""The controller's side of a run: pairing, checks, upload, the handle and the embedded cluster."""
