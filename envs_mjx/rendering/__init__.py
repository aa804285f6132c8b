"""Drawing a cell at its camera's own resolution."""
