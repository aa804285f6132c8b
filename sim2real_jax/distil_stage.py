"""The stage that teaches the default small generator to copy a run's large one."""

from dataclasses import replace

import jax
import numpy as np

from envs_mjx.arrays import resized
from nets.generator import Generator
from nets.settings import GeneratorSettings
from sim2real_jax.fitting import Fitting
from sim2real_jax.progress import say, stage
from sim2real_jax.run_folder import RunFolder
from sim2real_jax.run_world import run_generator, run_scene
from sim2real_jax.settings import Settings
from sim2real_jax.settings_json import to_json
from sim2real_jax.translator_report import Report
from train.batches import Showing
from train.checkpoint import save_network
from train.pairs import Pairs, draw, in_chunks
from train.poses import random_poses
from train.settings import SicganSettings
from train.sicgan import Fit, one_way, translate
from train.translator_check import HeldOut

# Operations for one frame. The default generator takes millions, and the published one billions.
AFFORDABLE = {"cpu": 2e7, "gpu": 2e9, "tpu": 2e9}
BATCH, HELD_OUT, TEACHER_CHUNK = 16, 48, 4


def is_wanted(run: RunFolder, settings: Settings) -> bool:
    when, sicgan = settings.distil.when, settings.sicgan
    if settings.real_to_sim:
        return False  # No generator runs in the rollout.
    if when != "auto":
        return when == "always"
    if sicgan.generator == GeneratorSettings() and settings.translator_size == settings.image_size:
        return False
    generator, side = run_generator(run, "translator")
    frame = np.zeros((1, side, side, 3), np.float32)
    cost = translate.lower(generator, frame).compile().cost_analysis() or {}
    return bool(cost.get("flops", np.inf) > AFFORDABLE[jax.default_backend()])


def distil(run: RunFolder, settings: Settings) -> None:
    pairs = _teachers_pairs(run, settings)
    showing, seed = Showing(pairs), settings.seed
    recipe = replace(one_way(SicganSettings()), updates=settings.distil.updates, batch=BATCH)
    fit = Fit(recipe, both_ways=False)
    held_out, rows = np.split(np.arange(len(pairs.photos)), [HELD_OUT])
    judged, report = HeldOut(showing, held_out), Report(run.path, "distilled")
    best, progress = Fitting(run, "distilled", settings, fit).finish(
        "Distilling the generator",
        fit.start(pairs.scene.backdrop, pairs.empty_cell, seed),
        showing.batches(rows, BATCH, seed, paired=True),
        lambda state, rows: report.add(rows, judged.trying(state.generators)),
    )
    save_network(run.path / "distilled", best.real)
    figures = report.finish(progress.rows, judged.trying(best))
    run.write(
        "distilled", figures | {"update": progress.best_update, "settings": to_json(settings)}
    )
    run.tidy()
    say(f"Mean pixel error against the large generator: {figures['translated_error']:.4f}.")


def _teachers_pairs(run: RunFolder, settings: Settings) -> Pairs:
    (teacher, side), size = run_generator(run, "translator"), settings.image_size
    scene, fine = run_scene(run, settings, size), run_scene(run, settings, side)
    joints = random_poses(scene.arm, settings.distil.frames, settings.seed)

    def taught(poses: np.ndarray) -> jax.Array:
        return _shrunk(teacher, draw(fine, poses)[1].image, size)

    parts = []
    with stage("Translating frames with the large generator", len(joints)) as advance:
        for first in range(0, len(joints), BATCH):
            parts.append(in_chunks(taught, TEACHER_CHUNK, joints[first : first + BATCH]))
            advance(first + len(parts[-1]), "")
    photos = np.round(255 * np.clip(np.concatenate(parts), 0, 1)).astype(np.uint8)
    blank = np.broadcast_to(np.asarray(fine.backdrop), (TEACHER_CHUNK, side, side, 3))
    empty = np.asarray(_shrunk(teacher, blank, size))[0]
    return Pairs(
        scene, joints, photos, np.ones((len(joints), 1, 1, 1), np.float32), empty, True, BATCH
    )


def _shrunk(teacher: Generator, frames: jax.Array | np.ndarray, size: int) -> jax.Array:
    return resized(translate(teacher, frames), size)
