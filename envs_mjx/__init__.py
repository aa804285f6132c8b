"""Robot models, the reach task, the renderer and randomization: pure functions over pytrees."""
