"""`finetune` on the practice cell's arm."""

import json
from dataclasses import replace

import jax
import numpy as np
import pytest
from flax import nnx
from runs import agent_of, metrics, untrained_copy

import sim2real_jax as s2r
from deploy.safety.arm_model import ArmModel
from nets.policy.progressive import Student
from sim2real_jax.finetuning.command import _finetuning_settings
from sim2real_jax.finetuning.loop import is_no_worse
from sim2real_jax.runs.folder import RunFolder

PLAN = s2r.FewShotSettings(
    steps=60, updates_a_step=1.5, evaluation_interval=30, evaluation_episodes=3
)
BOX = (0.3, 0.6, 0.15, 0.5, 0.0, 0.3)


def test_a_student_that_is_worse_by_either_success_rate_is_not_kept():
    def scores(far, near, error):
        return {"stopped_10cm": far, "stopped_5cm": near, "median_error_cm": error}

    old = scores(0.8, 0.5, 4.0)
    assert is_no_worse(scores(0.9, 0.5, 5.0), old) and is_no_worse(scores(0.8, 0.5, 3.0), old)
    for worse in (scores(1.0, 0.4, 1.0), scores(0.7, 0.7, 1.0), scores(0.8, 0.5, 4.1)):
        assert not is_no_worse(worse, old)


class BreakingLink(s2r.PracticeCell):
    """A cell whose link breaks once, after the given number of moves. It records every pose."""

    def __init__(self, moves):
        self.poses, self.left = [], np.inf
        super().__init__("irb120")
        self.left = moves

    def move_to(self, joints, seconds):
        self.left -= 1
        if self.left == 0:
            raise s2r.Sim2RealError("The link broke.")
        self.poses.append(joints)
        super().move_to(joints, seconds)


def finetune(teacher, cell, capture, out, plan=PLAN):
    safety = s2r.Safety(yes=True, speed=1, keep_out=(BOX,))
    return s2r.finetune(teacher, cell, cell, capture=capture, out=out, plan=plan, safety=safety)


def assert_safe_and_best_kept(result, cell, teacher, out):
    curve = metrics(out, "curve.csv")
    assert len(curve) == 3 and result.best.stopped_10cm == curve["stopped_10cm"].max()
    assert (result.policy is None) == (result.best == result.teacher)
    model = ArmModel(s2r.built_in_models()["irb120"], keep_out=[BOX])
    assert min(model.gap(pose) for pose in cell.poses) >= model.margin - 1e-6
    if result.policy:
        info = s2r.Policy(result.policy).info
        assert info.view_reference is not None and info.score.fraction == result.best.stopped_10cm
        jax.tree.map(np.testing.assert_array_equal, agent_of(out).teacher, agent_of(teacher))


def test_finetune_moves_safely_and_gets_nearer_than_its_teacher(tiny_run, clean_capture, tmp_path):
    untrained, out = untrained_copy(tiny_run, tmp_path / "teacher"), tmp_path / "student"
    result = finetune(untrained, cell := BreakingLink(np.inf), clean_capture, out)
    assert_safe_and_best_kept(result, cell, untrained, out)
    assert result.best.median_error_cm < 0.8 * result.teacher.median_error_cm


@pytest.mark.slow
@pytest.mark.parametrize("method", ["labelled", "published"])
def test_finetune_resumes_after_a_fault(tiny_run, clean_capture, tmp_path, method):
    plan = replace(PLAN, method=method, steps=40, evaluation_interval=20, evaluation_episodes=2)
    cell = BreakingLink(75)
    with pytest.raises(s2r.Sim2RealError, match="link broke"):
        finetune(tiny_run, cell, clean_capture, tmp_path, plan)
    saved = json.loads((tmp_path / "unfinished" / "finetune.json").read_text())["progress"]
    assert 0 < saved["steps"] < plan.steps
    result = finetune(tiny_run, cell, clean_capture, tmp_path, plan)
    assert result.teacher.median_error_cm == saved["evaluations"][0]["median_error_cm"]
    assert_safe_and_best_kept(result, cell, tiny_run, tmp_path)


def test_the_published_method_has_the_thesis_task_critic_and_column(tiny_run):
    settings = _finetuning_settings(RunFolder.open(tiny_run), replace(PLAN, method="published"))
    task, a2c = s2r.environment(settings=settings).task, settings.a2c
    distances, no = np.float32([0.04, 0.3]), np.zeros(2, bool)
    rewards = task.reward(distances + 0.1, distances, no, distances < 0.05, no, np.array([9, 9]))
    np.testing.assert_allclose(rewards, [70, -((2 * 0.3) ** 2)], rtol=1e-5)
    assert (task.settings.goal_height, task.settings.hold_steps) == (0.03, 1)
    assert (a2c.learning_rate, a2c.reward_scale, a2c.rollout_steps) == (1e-4, 1, 12)
    teacher = agent_of(tiny_run)
    student = jax.eval_shape(lambda: Student(teacher, settings.student, rngs=nnx.Rngs(0)))
    assert teacher.privileged_critic and not student.privileged_critic
    assert student.critic.in_features == student.actor.in_features
    assert (student.encoder.first.bias.shape, student.gates_from_memory.in_features) == ((8,), 16)
