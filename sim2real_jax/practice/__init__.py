"""A simulated cell to practise on, and the demo that uses it."""
