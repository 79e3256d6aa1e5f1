"""The processes that a controller starts for itself: a private Redis, workers and Flower."""
