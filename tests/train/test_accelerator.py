import re

import jax
import numpy as np
import pytest
from flax import nnx

import sim2real_jax as s2r
from nets.generator import new_generator
from train import trainer
from train.devices import mesh_for

pytestmark = pytest.mark.slow


def test_every_program_of_a_training_lowers_for_cuda_with_no_call_to_the_host():
    settings, world = s2r.Settings(), s2r.environment("irb120")
    still = world.studio.scene.backdrop
    generator = new_generator(s2r.GeneratorSettings(), still, still, rngs=nnx.Rngs(0))
    world = world.replace(studio=world.studio.replace(translator=generator))
    a2c = s2r.A2CSettings(environments=4096)
    recipe, calls = trainer.Recipe.of(world, settings.agent, a2c, 10**6, 0), set()

    def lowered(function, *given):
        program = trainer._programs(mesh_for(1))[function]
        text = program.trace(world, recipe, *given).lower(lowering_platforms=("cuda",)).as_text()
        calls.update(re.findall(r"custom_call @([\w.]+)", text))
        return jax.eval_shape(program, world, recipe, *given)

    learner, playing = lowered(trainer._start, None, np.arange(a2c.environments))
    latest, _, _ = lowered(trainer._explore, learner, playing)
    store = lowered(trainer._keep, lowered(trainer._blank, latest), latest, 0)
    lowered(trainer._improve, learner, store, playing.key_data, 0, 0)
    calls.discard("AllocateBuffer")  # XLA's own.
    assert calls and all(name.startswith("cu") for name in calls), calls
