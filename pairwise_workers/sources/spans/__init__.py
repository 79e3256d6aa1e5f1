"""OpenTelemetry spans: their JSON forms, and the conventions in which agents record themselves."""
