"""Model calls, under the fleet's quota, the cache and the run's budget."""
