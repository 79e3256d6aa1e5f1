"""Real servers, real workers and sample data for the tests and benchmarks."""
