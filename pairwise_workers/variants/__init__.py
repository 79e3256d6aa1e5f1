"""Producing a trace from a variant."""
