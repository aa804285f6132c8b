"""Resuming, sweeps and a user's reward, with the tracking policy's learner."""

import jax
import numpy as np
import pytest
from runs import TINY_TRACKING_FILE, agent_of, metrics, weights

import sim2real_jax as s2r
from sim2real_jax.runs import checkpoints
from sim2real_jax.runs.training_log import TrainingLog

pytestmark = pytest.mark.slow

TINY = s2r.load_settings(TINY_TRACKING_FILE)


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return s2r.train(robot="irb120", out=tmp_path_factory.mktemp("alone"), settings=TINY).folder


def test_an_interrupted_run_resumes_to_the_same_weights_and_logs(alone, tmp_path, monkeypatch):
    note, noted = TrainingLog.note, []

    def interrupted(log, *given):
        noted.append(log.done)
        if len(noted) == 30:
            raise KeyboardInterrupt
        return note(log, *given)

    monkeypatch.setattr(checkpoints.Pace, "is_due", True)
    monkeypatch.setattr(TrainingLog, "note", interrupted)
    with pytest.raises(KeyboardInterrupt):
        s2r.train(robot="irb120", out=tmp_path, settings=TINY)
    s2r.train(robot="irb120", out=tmp_path, settings=TINY)
    assert noted[30] == 25
    np.testing.assert_array_equal(weights(tmp_path), weights(alone))
    for name in ("metrics.csv", "evaluation.json"):
        assert (tmp_path / name).read_text() == (alone / name).read_text()


def test_a_trial_of_a_sweep_begins_as_it_would_alone(alone, tmp_path):
    vary = {"margin": [TINY.task.margin], "tilt_reward": [TINY.task.tilt_reward, 5.0]}
    s2r.sweep(vary, robot="irb120", out=tmp_path, settings=TINY, seeds=1, early_stopping=False)
    same, other = (metrics(tmp_path / "members" / f"{number}-seed-0")[0] for number in (1, 2))
    np.testing.assert_allclose(same.tolist(), metrics(alone)[0].tolist(), rtol=2e-3, atol=1e-4)
    assert other["reward"] != pytest.approx(same["reward"], abs=1e-3)


def test_a_sweep_of_controllers_shares_one_perception(alone, tmp_path):
    s2r.sweep({"discount": [0.5, 0.9]}, robot="irb120", out=tmp_path, settings=TINY, seeds=1)
    first, second = (agent_of(tmp_path / "members" / f"{n}-seed-0") for n in (1, 2))
    for agent in (first, second):
        jax.tree.map(np.testing.assert_array_equal, agent.perception, agent_of(alone).perception)
    assert np.any(first.controller.actor.last.bias[...] != second.controller.actor.last.bias[...])
    assert s2r.Policy(s2r.export(tmp_path / "members" / "1-seed-0")).takes_joints


def test_the_controller_learns_a_users_reward(tmp_path):
    def turn_left(before, action, after, outcome):
        return 10 * (after.pose.joints[0] - before.pose.joints[0])

    settings = s2r.changed(TINY, {"reward": turn_left, "steps": 6400, "anywhere": 0})
    s2r.train(robot="irb120", out=tmp_path, settings=settings)
    rewards, largest = metrics(tmp_path)["reward"], 10 * 0.015 * np.radians(330)
    assert s2r.settings_of(tmp_path).tracks
    assert abs(rewards[0]) < 0.2 * largest and rewards[-1] > 0.7 * largest
