import re
from dataclasses import replace

import jax
import numpy as np
import pytest
from flax import nnx

import sim2real_jax as s2r
from nets.generator import new_generator
from sim2real_jax.config.policy_choice import for_device
from sim2real_jax.run_world import as_calibration
from sim2real_jax.stages.tracking_world import tracking_world
from train import trainer
from train.devices import mesh_for
from train.rl.trainer import TrackingTrainer

pytestmark = pytest.mark.slow


def test_every_program_of_a_training_lowers_for_cuda_with_no_call_to_the_host():
    settings, world = s2r.preset("camera-only"), s2r.environment("irb120")
    still = world.studio.scene.backdrop
    generator = new_generator(s2r.GeneratorSettings(), still, still, rngs=nnx.Rngs(0))
    world = world.replace(studio=world.studio.replace(translator=generator))
    a2c = replace(settings.a2c, environments=4096)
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


def test_the_tracking_policys_programs_lower_for_cuda_with_no_call_to_the_host():
    settings, scene = for_device(s2r.Settings(), "gpu"), s2r.environment("irb120").studio.scene
    still, camera = scene.backdrop, as_calibration(scene.camera)
    generator = new_generator(s2r.GeneratorSettings(), still, still, rngs=nnx.Rngs(0))
    world = tracking_world(settings, scene, camera, None, (generator, 64))
    recipe = trainer.Recipe.of(world, settings.network, settings.a2c, settings.steps, 0)
    own, texts = TrackingTrainer(world, recipe, mesh_for(1), None), []

    def lowered(program, *given):
        texts.append(program.trace(*given).lower(lowering_platforms=("cuda",)).as_text())
        return jax.eval_shape(program, *given)

    learner, runner = lowered(own._begin, world, recipe, np.arange(4096))
    _, _, frames, _ = lowered(own._control, world, recipe, learner, runner)
    lowered(own._perceive, world, None, recipe, learner, frames, runner.key_data, 0)
    assert frames.tool.shape == (256, 4, 3) and "stablehlo.convolution" in texts[1]
    assert set(re.findall(r"custom_call @([\w.]+)", "".join(texts))) <= {"AllocateBuffer"}
