"""Where a run's traces and the outcomes of its closed waves are kept: an object store, Redis, or the run's file."""
