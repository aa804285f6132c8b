"""Learning-rate schedules and optimizers."""

import jax
import jax.numpy as jnp
import optax


def falling_rate(peak: float, updates: int) -> optax.Schedule:
    """A short rise, a plateau, then a straight fall to zero over the last 60%."""
    return lambda count: peak * jnp.clip(
        jnp.minimum((count + 1) / 20, (updates - count) / (0.6 * updates)), 0, 1
    )


def muon(rate):
    import os
    def dims(p):
        return jax.tree.map(lambda x: optax.contrib.MuonDimensionNumbers(tuple(range(x.ndim-1)), x.ndim-1) if x.ndim in (2,4) else None, p)
    return optax.contrib.muon(rate, beta=float(os.environ.get('MB',.9)), ns_steps=int(os.environ.get('NS',5)), consistent_rms=0.2, adam_b2=.99, muon_weight_dimension_numbers=dims)
