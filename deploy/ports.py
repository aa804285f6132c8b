"""The TCP ports that our own servers listen on, unless another is given."""

RAPID_PORT, CAMERA_PORT = 50_120, 50_121
