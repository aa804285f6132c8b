"""The stage that fits a run's translator and stores it."""

from dataclasses import asdict

import jax
import numpy as np

from deploy.capture import write_photo
from deploy.errors import Sim2RealError
from nets.generator import Generator
from sim2real_jax.pictures import zoomed
from sim2real_jax.progress import say, stage
from sim2real_jax.run_folder import RunFolder
from sim2real_jax.run_world import run_scene
from sim2real_jax.settings import Settings
from train.checkpoint import save_network
from train.pairs import pair_up
from train.sicgan import fit_sicgan

MOST_PAIRS = 4000  # More would only cost memory: the default fit draws 6,400 times in all.
MOST_MEASURED, SHEET_COLUMNS, SHEET_ZOOM = 64, 8, 3


def fit_translator(
    run: RunFolder, photos: np.ndarray, joints: np.ndarray, settings: Settings
) -> None:
    sicgan = settings.sicgan
    order = np.random.default_rng(settings.seed).permutation(len(photos))[:MOST_PAIRS]
    held_out = round(sicgan.held_out_share * len(order))
    with stage("Fitting the translator", sicgan.updates) as advance:
        scene, pairs = pair_up(run_scene(run, settings), photos[order], joints[order])
        rows = np.arange(held_out, len(order))
        fitting = fit_sicgan(sicgan, pairs, scene.backdrop, rows, settings.seed)
        for done, (generators, losses) in enumerate(fitting, 1):
            if not np.isfinite(paired := float(losses.paired)):
                raise Sim2RealError("The translator diverged. Lower --sicgan.learning-rate.")
            advance(done, f"Paired loss {paired:.4f}")
            generator = generators.real

        shown = slice(min(held_out, MOST_MEASURED))
        plain, real = pairs.plain[shown], pairs.photos[shown]
        translated = np.asarray(jax.jit(Generator.__call__)(generator, plain))
        save_network(run.path / "translator", generator)

    sheet = np.vstack([np.hstack(list(row[:SHEET_COLUMNS])) for row in (plain, translated, real)])
    write_photo(run.path / "translator.png", zoomed(sheet, SHEET_ZOOM))
    before, after = (float(np.abs(images - real).mean()) for images in (plain, translated))
    light = {"light": scene.light.tolist(), "shadow": float(scene.shadow)}
    errors = {"plain_error": before, "translated_error": after}
    run.write("translator", light | errors | {"settings": asdict(settings)})
    say(f"Mean pixel error on held-out photos: {before:.3f} plain, {after:.3f} translated.")
