"""The parts of the tracking policy."""
