"""Benchmarks and the soak. `make bench` and `make soak` run them; docs/performance.md has the figures."""
