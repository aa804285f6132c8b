import jax
import numpy as np
import pytest
from scipy import stats

from envs_mjx.keys import as_key, new_key

COUNT = 50_000
NUMBERS = np.arange(COUNT)
first_draw = jax.vmap(jax.random.uniform)
STREAMS = {
    "draws": lambda: jax.random.uniform(new_key(0), (COUNT,)),
    "seeds": lambda: first_draw(jax.vmap(new_key)(NUMBERS)),
    "splits": lambda: first_draw(jax.random.split(new_key(0), COUNT)),
    "folds": lambda: first_draw(jax.vmap(jax.random.fold_in, (None, 0))(new_key(0), NUMBERS)),
}


@pytest.fixture(scope="module")
def streams():
    return np.array([jax.jit(draw)() for draw in STREAMS.values()])


def test_each_stream_fills_a_cube_evenly_and_owes_nothing_to_the_others(streams):
    triples = [stream[: COUNT // 3 * 3].reshape(-1, 3) for stream in streams]
    for points in (*triples, streams.T):
        cells, _ = np.histogramdd(points, 6, [(0, 1)] * points.shape[1])
        assert stats.chisquare(cells.ravel()).pvalue > 1e-3


def test_any_bit_of_a_key_flips_every_bit_of_a_draw_half_of_the_time():
    words = np.random.default_rng(0).integers(2**32, size=(4000, 1, 2), dtype=np.uint32)
    flips = np.kron(np.eye(2), 2 ** np.arange(32)[:, None]).astype(np.uint32)
    draw = jax.jit(jax.vmap(jax.vmap(lambda data: jax.random.bits(as_key(data)))))
    changed = np.asarray(draw(words ^ flips) ^ draw(words))[..., None] >> np.arange(32) & 1
    assert np.abs(changed.mean(0) - 0.5).max() < 0.04  # Five standard deviations.
