"""The stages of a run that only the tracking policy has."""
