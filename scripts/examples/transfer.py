"""From a capture to a policy file: `python transfer.py CAPTURE RUN [SETTINGS.toml]`."""

import sys

import sim2real_jax as s2r

capture, run, *file = sys.argv[1:]
settings = s2r.load_settings(*file) if file else s2r.Settings()
result = s2r.transfer(capture, robot="irb120", out=run, settings=settings)
print(result.policy, result.evaluation.stopped_1cm, result.on_photos)
