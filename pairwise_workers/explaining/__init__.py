"""Having a model group a judge's reasons into themes."""
