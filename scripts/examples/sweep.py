"""Compare learning rates, and export the best run: `python sweep.py FOLDER [SETTINGS.toml]`."""

import sys

import sim2real_jax as s2r

folder, *file = sys.argv[1:]
settings = s2r.load_settings(*file) if file else s2r.Settings(steps=1_000_000)
vary = {"a2c.learning_rate": [1e-3, 3e-3]}
ranking = s2r.sweep(vary, robot="irb120", out=folder, settings=settings, seeds=2).ranking
for row in ranking:
    print(row.values, row.stopped_1cm, row.median_error_cm)
print(s2r.export(ranking[0].best_run))
