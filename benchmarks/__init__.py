"""Benchmarks and the soak. `make bench` and `make soak` run them; docs/explanation/performance.md has the figures."""
