from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from envs_mjx.env import World
from envs_mjx.randomization.ranges import Ranges
from envs_mjx.rendering.renderer import Renderer
from envs_mjx.rendering.scene import published_camera, simulated_scene
from envs_mjx.robots import built_in_models
from envs_mjx.robots.arm import load_arm
from envs_mjx.settings import TaskSettings
from envs_mjx.tasks.reach import Outcome, Reach
from nets.policy.recurrent_agent import Decision
from sim2real_jax import preset
from sim2real_jax.config.presets import THESIS_A3C
from train.devices import mesh_for
from train.rl.a2c_loss import Targets, advantages, measure_losses, spread_over_bins, total_loss
from train.rl.trainer import Hyperparameters, Trainer
from train.settings import A2CSettings

ACTION_BINS = jnp.array(TaskSettings().action_levels)
NUMBERS = st.floats(-5, 5, width=32)


def returns(rewards, values, last, ends, discount=0.5, gae_lambda=1.0):
    """`ends` has a letter a step: T for terminated, t for timed out, - for neither."""
    column = lambda items: np.array(items)[:, None]  # noqa: E731
    terminated, truncated = (column([end == kind for end in ends]) for kind in "Tt")
    outcome = Outcome(1.0 * column(rewards), terminated, truncated, terminated)
    gained = jax.jit(advantages)(
        outcome, 1.0 * column(values), np.array([1.0 * last]), discount, gae_lambda
    )
    return (gained + column(values))[:, 0]


def test_termination_has_no_value_after_it():
    np.testing.assert_allclose(returns([1, 1, 1], [7, 7, 7], 8, "-T-"), [1.5, 1, 5])


def test_a_time_out_bootstraps_and_lets_nothing_of_the_next_episode_through():
    for next_reward in (0, 100):
        result = returns([1, 1, next_reward], [0, 6, next_reward], 0, "-t-")
        np.testing.assert_allclose(result[:2], [1 + 0.5 * 6, 6])


@given(st.lists(st.tuples(NUMBERS, NUMBERS), min_size=5, max_size=5), NUMBERS, st.floats(0, 1))
def test_returns_are_the_lambda_mix_of_n_step_returns(steps, last, decay):
    rewards, values = map(list, zip(*steps, strict=True))
    ahead = [*values[1:], last]
    n_step = [
        sum(0.9**k * rewards[k] for k in range(n)) + 0.9**n * ahead[n - 1] for n in range(1, 6)
    ]
    weights = [(1 - decay) * decay**n for n in range(4)] + [decay**4]
    result = returns(rewards, values, last, "-----", 0.9, decay)[0]
    assert result == pytest.approx(np.dot(weights, n_step), abs=1e-4)


@given(st.floats(-1, 1, width=32))
def test_an_expert_label_is_the_mean_of_its_two_action_bins(action):
    probabilities = np.asarray(spread_over_bins(jnp.array(action), ACTION_BINS))
    assert probabilities.min() >= 0 and np.count_nonzero(probabilities) <= 2
    assert (probabilities.sum(), probabilities @ np.asarray(ACTION_BINS)) == pytest.approx(
        (1, action), abs=1e-6
    )


@pytest.mark.parametrize("on_policy", [True, False])
def test_the_policy_gradient_is_the_advantage_times_the_score_and_skips_replays(on_policy):
    settings = A2CSettings(policy_weight=1, entropy_weight=0, imitation_weight=0)
    zero, logits = jnp.zeros((1, 1)), jnp.zeros((1, 1, 1, 4))
    targets = Targets(jnp.array([[[2]]]), zero + 3, zero, logits, zero, zero, None, None)

    def loss(logits):
        losses = measure_losses(Decision(logits, None, None), None, zero, targets, on_policy)
        return total_loss(settings, losses)

    expected = -3 * on_policy * (np.eye(4)[2] - 0.25)
    np.testing.assert_allclose(jax.grad(loss)(logits).ravel(), expected, atol=1e-6)


@pytest.mark.slow
def test_the_published_hyperparameters_learn_the_value_of_endless_reward_despite_time_outs():
    """One reward a step at discount 0.5 is worth 2. Ending returns at each time-out gives 1.4."""
    arm, paper = load_arm(built_in_models()["irb120"]), preset("paper")
    always_rewarded = replace(
        paper.task, success_distance=9.0, hold_steps=99, horizon=3, goal_rewards=(1.0,) * 4
    )
    scene = simulated_scene(arm, published_camera(arm, 32), shadows=False)
    world = World(Reach(arm, always_rewarded), Renderer(scene, Ranges.of(paper.randomization)))
    network = replace(paper.agent, dense_width=16, memory_width=16)
    settings = replace(
        THESIS_A3C, environments=8, rollout_steps=4, discount=0.5, learning_rate=1e-3
    )
    trainer = Trainer(
        world, Hyperparameters.of(world, network, settings, 12_800, seed=0), mesh_for(8)
    )
    training, history = trainer.start(), []
    for done in range(400):
        training, metrics = trainer.step(training, done)
        history.append(jax.device_get((training.learner.agent, metrics)))
    assert np.mean([logged["truncated"] for _, logged in history]) == pytest.approx(1 / 3, abs=0.01)
    # RMSprop's first step is the rate over the root of 1 - 0.99, whatever the gradient's size.
    assert history[0][0].critic.bias[0] == pytest.approx(1e-3 / 0.1, rel=1e-3)

    agent, frame = history[-1][0], np.uint8(255 * scene.backdrop)[None]
    value = jax.jit(lambda agent: agent.value(agent(frame, jnp.zeros((1, 32)))[0], None))(agent)
    assert value[0] == pytest.approx(2, abs=0.15)
