import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from nets.agent import Agent
from nets.patches import OverlappingConv, to_patches, to_pixels
from nets.settings import AgentSettings

RANDOM = np.random.default_rng(0)


def build(settings, geometry):
    sizes = {"joints": 6, "levels": 7, "geometry": geometry, "critic_view": 17}
    return Agent(settings, jnp.zeros((64, 64, 3)), **sizes, rngs=nnx.Rngs(0))


def test_the_published_network_has_the_published_parameter_count():
    published = AgentSettings(normalize=False, head_width=0, critic_width=0)
    agent = jax.eval_shape(lambda: build(published, 0))
    assert sum(leaf.size for leaf in jax.tree.leaves(agent)) == 301_147


def test_the_first_layer_is_an_eight_by_eight_convolution_of_stride_four():
    layer = OverlappingConv(3, 5, 4, rngs=nnx.Rngs(0))
    images = RANDOM.random((2, 32, 24, 3), np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(images, (8, 8), (1, 2))[:, ::4, ::4]
    expected = np.einsum("nrcihw,hwio->nrco", windows, np.asarray(layer.kernel[...]))
    np.testing.assert_allclose(layer(to_patches(images, 4)), expected, atol=2e-3)
    np.testing.assert_array_equal(to_pixels(to_patches(images, 4), 4), images)


def test_replay_matches_stepping_and_forgets_ended_episodes():
    agent = jax.jit(lambda: build(AgentSettings(), 14))()
    images = RANDOM.integers(0, 256, (5, 2, 64, 64, 3), np.uint8)
    ended = np.zeros((5, 2), bool)
    ended[2, 0] = True
    start = memory = RANDOM.normal(size=(2, agent.memory_size)).astype(np.float32)
    step, stepped = jax.jit(Agent.__call__), []
    for image, wiped in zip(images, ended, strict=True):
        features, memory = step(agent, image, memory)
        memory = np.where(wiped[:, None], 0, memory)
        stepped.append(features)
    replayed = jax.jit(Agent.replay)(agent, images, start, ended)
    np.testing.assert_allclose(replayed, np.stack(stepped), atol=5e-3)
    fresh = step(agent, images[3], 0 * start)[0]
    difference = np.abs(replayed[3] - fresh).max(-1)
    assert difference[0] < 5e-3 < difference[1]
