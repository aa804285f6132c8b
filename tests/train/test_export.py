import json

import jax
import numpy as np
import onnxruntime
import pytest

from sim2real_jax.agent_stage import load_agent
from sim2real_jax.run_folder import RunFolder
from train.policy import has_arrived, mean_action
from train.rollout import rollout, start_episodes


@pytest.fixture(scope="module")
def session(demo):
    return onnxruntime.InferenceSession(demo.policy)


def test_onnx_matches_the_stored_flax_agent_over_whole_episodes(demo, session):
    world, agent = load_agent(RunFolder.open(demo.policy.parent))

    @jax.jit
    def play(world, agent):
        def act(decision, _):
            action = mean_action(decision, world.levels)
            return action, (action, has_arrived(decision), decision.arrival)

        episodes = start_episodes(world, agent, jax.random.split(jax.random.key(1), 6))
        return rollout(world, agent, episodes, act, np.arange(50), None)[1]

    with jax.default_matmul_precision("highest"):
        steps = jax.device_get(play(world, agent))
    memory = np.zeros((6, agent.memory_size), np.float32)
    for image, action, arrived, odds in zip(steps.image, *steps.choice, strict=True):
        delta, memory, said = session.run(None, {"image": image, "memory": memory})
        np.testing.assert_allclose(delta, action * world.task.arm.largest_step, atol=1e-5)
        assert np.all((said == arrived) | (np.abs(odds) < 1e-3))
    assert steps.choice[1].any() and not steps.choice[1][0].any()


def test_the_file_has_the_documented_interface(session, cell):
    ends = [
        (end.name, end.type, end.shape[1:])
        for end in (*session.get_inputs(), *session.get_outputs())
    ]
    assert ends == [
        ("image", "tensor(uint8)", [64, 64, 3]),
        ("memory", "tensor(float)", [256]),
        ("joint_delta", "tensor(float)", [6]),
        ("next_memory", "tensor(float)", [256]),
        ("arrived", "tensor(bool)", []),
    ]
    about = json.loads(session.get_modelmeta().custom_metadata_map["sim2real"])
    assert (about["format_version"], about["robot"], about["goal_height"]) == (1, "irb120", 0.13)
    np.testing.assert_allclose(
        np.degrees(about["joint_high"]), [165, 110, 70, 160, 120, 400], rtol=1e-6
    )
    np.testing.assert_allclose(about["camera"]["position"], cell.camera.position, atol=0.005)


def test_no_input_makes_a_move_larger_than_the_limit(session):
    random = np.random.default_rng(0)
    feed = {
        "image": random.integers(0, 256, (200, 64, 64, 3), np.uint8),
        "memory": random.normal(0, 30, (200, 256)).astype(np.float32),
    }
    limit = 0.015 * np.radians([330, 220, 180, 320, 240, 800])
    assert np.all(np.abs(session.run(["joint_delta"], feed)[0]) <= limit * (1 + 1e-6))
