"""Runs that survive interruption, other processes, NaNs and shortages."""

import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from runs import TINY, metrics, weights
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import sim2real_jax as s2r
from sim2real_jax.runs import checkpoints
from sim2real_jax.runs.folder import RunFolder
from sim2real_jax.runs.training_log import TrainingLog
from sim2real_jax.runtime import capacity
from sim2real_jax.runtime.memory import shortages_named
from train.rl.trainer import Trainer


def train(out, **values):
    return s2r.train(robot="irb120", out=out, settings=s2r.changed(TINY, values))


@pytest.fixture
def saving_often(monkeypatch):
    monkeypatch.setattr(checkpoints.Pace, "is_due", True)


def test_an_interrupted_run_resumes_to_the_same_weights_and_logs(
    tiny_run, tmp_path, saving_often, monkeypatch
):
    note, noted = TrainingLog.note, []

    def interrupted(log, *given):
        noted.append(log.done)
        if len(noted) == 30:  # The replay store has filled and begun again.
            raise KeyboardInterrupt
        return note(log, *given)

    monkeypatch.setattr(TrainingLog, "note", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path)
    assert sorted(each.name for each in (tmp_path / "unfinished").iterdir()) == [
        "agent-25",
        "agent.json",
    ]
    with pytest.raises(s2r.Sim2RealError, match=r"begun with a2c\.discount 0\.9, not 0\.5"):
        train(tmp_path, discount=0.5)
    assert s2r.export(tmp_path) == tmp_path / "policy-400.onnx"
    assert s2r.Policy(tmp_path / "policy-400.onnx").info.score.episodes == 40
    train(tmp_path)

    assert noted[30] == 25 and not (tmp_path / "unfinished").exists()
    np.testing.assert_array_equal(weights(tmp_path), weights(tiny_run))
    for name in ("metrics.csv", "curve.csv", "evaluation.json"):
        assert (tmp_path / name).read_text() == (tiny_run / name).read_text()
    events = EventAccumulator(str(tmp_path / "tensorboard" / "training")).Reload()
    logged = [(each.step, each.value) for each in events.Scalars("imitation_loss")]
    np.testing.assert_allclose(logged, metrics(tmp_path)[["steps", "imitation_loss"]].tolist())


@pytest.mark.slow
def test_another_seed_gives_another_agent(tiny_run, tmp_path):
    train(tmp_path, seed=1)
    assert abs(np.corrcoef(weights(tmp_path), weights(tiny_run))[0, 1]) < 0.5


def test_a_finished_run_reports_again_and_changes_nothing(tiny_run):
    def stamps():
        return {file: file.stat().st_mtime_ns for file in tiny_run.rglob("[!.]*") if file.is_file()}

    before, scores = stamps(), json.loads((tiny_run / "evaluation.json").read_text())
    assert train(tiny_run).evaluation.median_error_cm == scores["median_error_cm"]
    with pytest.raises(s2r.Sim2RealError, match="holds a single run"):
        s2r.sweep(robot="irb120", out=tiny_run, settings=TINY)
    assert stamps() == before
    assert json.loads((tiny_run / "run.json").read_text())["versions"]["jax"] == jax.__version__


def test_a_folder_in_use_is_refused(tiny_run):
    with RunFolder.open(tiny_run).locked(), pytest.raises(s2r.Sim2RealError, match="is using"):
        train(tiny_run)


def test_a_nan_stops_the_run_and_keeps_a_good_checkpoint(tiny_run, tmp_path, monkeypatch):
    step = Trainer.step

    def poisoned(trainer, training, done):
        if done == 12:
            whole = jax.tree.map(np.array, training)
            jax.tree.leaves(whole.learner.agent)[0][0] = np.nan
            training = trainer.placed(whole)
        return step(trainer, training, done)

    monkeypatch.setattr(Trainer, "step", poisoned)
    for _ in range(2):
        with pytest.raises(s2r.Sim2RealError, match="NaN after 192 steps"):
            train(tmp_path, export=True)
    assert np.isfinite(weights(tmp_path)).all() and not (tmp_path / "policy.onnx").exists()


def test_a_full_disk_is_named_and_the_run_carries_on_later(
    tiny_run, tmp_path, saving_often, monkeypatch
):
    free = iter([10**9, 10**9, 0])
    with monkeypatch.context() as full:
        full.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=next(free)))
        with pytest.raises(s2r.Sim2RealError, match=r"The disk that holds .* is full"):
            train(tmp_path)
    train(tmp_path)
    np.testing.assert_array_equal(weights(tmp_path), weights(tiny_run))


def test_too_little_memory_is_told_beforehand_and_leaves_room_for_smaller_settings(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(capacity, "free_memory", lambda: 8 * 10**9)
    large = replace(TINY, image_size=128, a2c=replace(TINY.a2c, environments=65_536))
    with pytest.raises(s2r.Sim2RealError, match=r"this computer has 8\.0 GB free"):
        s2r.train(robot="irb120", out=tmp_path, settings=large)
    assert not (tmp_path / "plan.json").exists()


def test_xla_running_out_of_memory_gets_plain_words():
    with pytest.raises(s2r.Sim2RealError, match="too little memory"), shortages_named("run"):
        jax.numpy.ones(2**48, np.uint8).block_until_ready()
