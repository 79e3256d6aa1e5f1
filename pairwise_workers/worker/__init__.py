"""Everything Celery: the app, its tasks, waves, the reconciler and the worker."""
