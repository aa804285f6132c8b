"""Finding the target in a frame, and learning to."""
