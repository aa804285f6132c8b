"""Learning the tracking policy's controller from reward."""
