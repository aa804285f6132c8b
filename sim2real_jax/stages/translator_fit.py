"""The stage that fits a run's translator, validates it and saves it."""

from dataclasses import replace
from functools import partial

import jax
import numpy as np

from deploy.capture.folder import Capture
from deploy.errors import Sim2RealError
from nets.gan.generator import Generator
from sim2real_jax.config.schema import Settings
from sim2real_jax.reports.translator import TranslatorReport
from sim2real_jax.runs.folder import RunFolder, Stage, Weights
from sim2real_jax.runs.metric_log import Row
from sim2real_jax.runs.records import TranslatorRecord
from sim2real_jax.runs.world import build_world, run_scene
from sim2real_jax.runtime.progress import say, stage
from sim2real_jax.stages.generator_loop import GeneratorLoop
from train.calibration.poses import random_poses
from train.checkpoint import save_network
from train.gan.batches import BatchSource, inpainting
from train.gan.held_out import HeldOut
from train.gan.pairs import pair_up
from train.gan.update import Fit, FitState, pretraining

MOST_MEASURED, VALIDATED = 64, 32


def fit_translator(run: RunFolder, capture: Capture, settings: Settings) -> None:
    split = capture.split(settings.seed, settings.sicgan.held_out_share)
    with stage("Pairing the photos with simulated frames"):
        batch_source = _batch_source(run, capture, settings, np.concatenate(split))
    pairs, sicgan = batch_source.pairs, settings.sicgan
    if not pairs.posed:
        if not sicgan.adversarial_weight:
            raise Sim2RealError("Unpaired photos need a sicgan.adversarial_weight above 0.")
        sicgan = replace(sicgan, paired_weight=0.0)
    count = len(split[0])
    held_out, rows = np.split(np.arange(len(pairs.photos)), [count])
    pretrained = (
        _pretrain(run, batch_source, rows, settings) if sicgan.pretraining.updates else None
    )

    batches = partial(
        batch_source.batches, size=sicgan.batch, seed=settings.seed, paired=sicgan.paired_weight > 0
    )
    fit = Fit(sicgan)
    state = fit.start(pairs.scene.backdrop, pairs.empty_cell, settings.seed, pretrained)
    if sicgan.paired_weight and (backdrop := getattr(state.generators.real, "backdrop", None)):
        frames, photos = pairs.drawn(rows[:VALIDATED]), pairs.real(rows[:VALIDATED])
        paint = photos - (1 - frames.mask[..., None]) * pairs.empty_cell
        backdrop.start_opaque(frames.image - np.asarray(pairs.scene.backdrop), frames.mask, paint)
        state = fit.placed(state)
    loop = GeneratorLoop(run, Stage.TRANSLATOR, settings, fit)
    validation_set = HeldOut(batch_source, held_out[:MOST_MEASURED])
    validation = [*map(batches(held_out), range(-(-min(count, VALIDATED) // sicgan.batch)))]
    report = TranslatorReport(run, Stage.TRANSLATOR)

    def validate(state: FitState, rows: list[Row]) -> tuple[bool, float]:
        # The updates are thrown away. A program for the losses alone would cost more to compile.
        losses = jax.device_get([fit.update(state, batch)[1] for batch in validation])
        for name in losses[0]:
            rows[-1][f"validation_{name}"] = float(np.mean([each[name] for each in losses]))
        return report.add(rows, validation_set.trying(state.generators))

    training = batches(rows, augmented=pairs.posed)
    best, progress = loop.run("Fitting the translator", state, training, validate)
    save_network(run.weights(Weights.TRANSLATOR), best.real)
    save_network(run.weights(Weights.TRANSLATOR_BACK), best.simulated)
    result = validation_set.trying(best)
    metrics = report.finish(progress.rows, result)
    record = TranslatorRecord(
        metrics=metrics,
        fault=result.measures.fault,
        update=progress.best_update,
        settings=settings,
        other_fault=validation_set.other_fault(best),
        light=pairs.scene.light.tolist(),
        shadow=float(pairs.scene.shadow),
    )
    run.translator.write(record)
    run.remove_finished_checkpoints()
    say(
        f"On held-out photos, the histograms are {metrics['plain_histogram_distance']:.4f} apart "
        f"before translation and {metrics['histogram_distance']:.4f} after. "
        f"The arm moves {metrics['arm_shift_px']:.2f} px."
    )


def _batch_source(
    run: RunFolder, capture: Capture, settings: Settings, order: np.ndarray
) -> BatchSource:
    side = settings.translator_size
    scene, posed = run_scene(run, settings, side), capture.has_joints
    joints = capture.joints[order] if posed else random_poses(scene.arm, len(order), settings.seed)
    pairs = pair_up(scene, capture.photos(side, order), joints, posed, settings.sicgan.batch)
    world = build_world(settings, lambda _: pairs.scene, side, None)
    return BatchSource(pairs, world if settings.real_to_sim else None)


def _pretrain(
    run: RunFolder, batch_source: BatchSource, rows: np.ndarray, settings: Settings
) -> Generator:
    """Pretrain a generator by inpainting, as UVCGANv2 does."""
    fit = Fit(pretraining(settings.sicgan), both_ways=False)
    pairs, seed = batch_source.pairs, settings.seed
    state = fit.start(pairs.scene.backdrop, pairs.empty_cell, seed)
    batches = inpainting(batch_source.batches(rows, fit.settings.batch, seed, paired=True), seed)
    loop = GeneratorLoop(run, Stage.PRETRAINING, settings, fit)
    best, progress = loop.run("Pretraining the generators", state, batches, None)
    TranslatorReport(run, Stage.PRETRAINING).write_curves(progress.rows, plot=True)
    return jax.device_get(best.real)
