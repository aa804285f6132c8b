"""The robot's side: captures, calibration, safety and the control loop. It never imports JAX."""
