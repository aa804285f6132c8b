"""Settings as they are resolved for one run."""
