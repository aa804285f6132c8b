"""Training the tracking policy: after each rollout, A2C on the controller, then perception."""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax.sharding import Mesh
from jaxtyping import Array

from envs_mjx.arrays import Scalar
from envs_mjx.keys import as_key, new_key
from nets.policy.controller import Controller
from train.devices import SPLIT, WHOLE, compiling, mean_over_devices, place
from train.evaluation.episodes import compile_evaluation
from train.perception.examples import Backgrounds, sample_example
from train.perception.loss import perception_loss
from train.perception.objects import AnyObject, ShownPart
from train.rl.a2c import Inheritance, Learner, gradient_step, muon, optimizer
from train.rl.a2c_loss import A2CLosses, a2c_losses, a2c_total, advantages, normalized
from train.rl.rollout import update_key
from train.rl.tracking.actor import TrackingActor
from train.rl.tracking.agent import TrackingAgent, TrackingWorld
from train.rl.tracking.rollout import Runner, Transition, rollout
from train.rl.trainer import Hyperparameters, Metrics, Trainer, Training, sharded_program
from train.schedule import trapezoid_schedule
from train.settings import A2CSettings

PHOTO_FRACTION = 0.5  # Of perception's examples. The rest are drawn on the rollout's frames.


class TrackingTrainer(Trainer):
    """`photos` are the capture's photos that perception may use as backgrounds.

    With no environment drawn, only the controller learns, beside a perception that it is given.
    """

    def __init__(
        self,
        world: TrackingWorld,
        all_hparams: Hyperparameters | list[Hyperparameters],
        mesh: Mesh,
        photos: Backgrounds | None,
    ) -> None:
        super().__init__(world, all_hparams, mesh)
        self._world = world
        network = self._hparams.network
        self._updates = network.perception_updates if network.drawn_environments else 0
        self._photos = place(photos, mesh, WHOLE)
        self._begin = sharded_program(mesh, _start, (SPLIT,), (WHOLE, SPLIT), unoptimized=True)
        self._control = sharded_program(
            mesh, _control, (WHOLE, SPLIT), (WHOLE, SPLIT, SPLIT, WHOLE), fast_compile=True
        )
        self._perceive = sharded_program(
            mesh, _perceive, (WHOLE, SPLIT, SPLIT, WHOLE), WHOLE, shared=2, fast_compile=True
        )

    def start(self, given: Inheritance | None = None, *, evaluated: bool = False) -> Training:
        """Return the first state. If `evaluated`, also compile evaluation, on an idle core."""
        (world, hparams), numbers = self._constants, self._numbers()
        with compiling() as begin:
            learner, runner = begin(self._begin, world, hparams, numbers)
            _, _, frames, _ = begin(self._control, world, hparams, learner, runner)
            each = learner, frames, runner.key_data, self._ones
            if self._updates:
                begin(self._perceive, world, self._photos, hparams, *each)
            if evaluated:
                blank = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), learner.agent)
                compile_evaluation(self._world, TrackingActor.of(blank, self._world))
        learner, runner = self._begin(world, hparams, numbers)
        if given is not None and given.perception is not None:
            learner.agent.perception = self._for_each_trial(given.perception)
        return Training(learner, runner, None)

    def step(self, training: Training, done: int | np.ndarray) -> tuple[Training, Metrics]:
        world, hparams = self._constants
        learner, runner, frames, metrics = self._control(
            world, hparams, training.learner, training.runner_state
        )
        for update in range(self._updates):
            each = learner, frames, runner.key_data, self._ones * update
            learner, perception_metrics = self._perceive(world, self._photos, hparams, *each)
            metrics |= perception_metrics
        return Training(learner, runner, None), metrics


def _start(
    world: TrackingWorld, hparams: Hyperparameters, numbers: Array
) -> tuple[Learner, Runner]:
    world = hparams.applied_to(world)
    agent = TrackingAgent(world, hparams.network, rngs=nnx.Rngs(new_key(hparams.seed)))
    states = (
        optimizer(hparams.a2c, hparams.rollouts).init(agent.controller),
        _perception_optimizer(hparams).init(agent.perception),
    )
    return Learner(agent, states), Runner.initial(world, hparams.seed, numbers)


def _control(
    world: TrackingWorld, hparams: Hyperparameters, learner: Learner, runner: Runner
) -> tuple[Learner, Runner, Backgrounds | None, Metrics]:
    """Run one rollout and one A2C update. Also return the rendered backgrounds."""
    world, a2c, agent = hparams.applied_to(world), hparams.a2c, nnx.clone(learner.agent)
    world = world.replace(task=world.task.replace(anywhere=hparams.network.anywhere))
    drawn = _drawn(hparams, len(runner.key_data))
    runner, steps, last = rollout(world, agent, runner, a2c.rollout_steps, drawn)
    state, perception_state = learner.optimizer
    agent.controller, state, metrics = controller_update(
        a2c, hparams.rollouts, agent.controller, state, steps, last
    )
    frames = jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), steps.backgrounds)
    return Learner(agent, (state, perception_state)), runner, frames, metrics


def controller_update(
    a2c: A2CSettings,
    updates: int,
    controller: Controller,
    state: optax.OptState,
    steps: Transition,
    last: tuple[Array, Array],
) -> tuple[Controller, optax.OptState, Metrics]:
    """Take one A2C step, out of `updates` in all. `last` has the critic's inputs after `steps`."""
    last_value = controller.value(*last)
    outcome = steps.outcome.replace(reward=a2c.reward_scale * steps.outcome.reward)

    def loss(controller: Controller) -> tuple[Scalar, A2CLosses]:
        values = controller.value(steps.features, steps.privileged)
        baseline = jax.lax.stop_gradient(values)
        advantage = advantages(outcome, baseline, last_value, a2c.discount, a2c.trace_decay)
        scaled = normalized(advantage) if a2c.normalize_advantages else advantage
        losses = a2c_losses(*_gaussian(controller, steps), values, scaled, baseline + advantage)
        return a2c_total(a2c, losses), losses

    controller, state, losses = gradient_step(optimizer(a2c, updates), loss, controller, state)
    rates = mean_over_devices(jax.tree.map(jnp.mean, vars(steps.outcome)))
    metrics = {"policy_loss": losses.policy, "value_loss": losses.value, "entropy": losses.entropy}
    return controller, state, rates | metrics


def _gaussian(controller: Controller, steps: Transition) -> tuple[Array, Array]:
    """Return the log probability of each move, and the entropy."""
    mean, log_std = controller(steps.features)
    log_prob = jax.scipy.stats.norm.logpdf(steps.move, mean, jnp.exp(log_std))
    return log_prob.sum(-1), jnp.sum(log_std + 0.5 * np.log(2 * np.pi * np.e), -1)


def _perceive(
    world: TrackingWorld,
    photos: Backgrounds | None,
    hparams: Hyperparameters,
    learner: Learner,
    frames: Backgrounds,
    key_data: Array,
    update: Array,
) -> tuple[Learner, Metrics]:
    """Take one supervised step on perception. `frames` has axes (environment, time)."""
    settings, view, agent = hparams.network, world.view, nnx.clone(learner.agent)
    rendered, steps = frames.tool.shape[:2]
    per_environment = -(
        -settings.patches // min(settings.drawn_environments, hparams.a2c.environments)
    )

    def choose_sources(key: Array, environment: Array) -> tuple[Array, Array]:
        keys = jax.random.split(update_key(key, update), per_environment + 1)
        kind, position = jax.random.uniform(keys[0], (2, per_environment))
        source = (environment + position * 0.999) * steps
        if photos is not None:
            photo = rendered * steps + position * 0.999 * len(photos.tool)
            source = jnp.where(kind < PHOTO_FRACTION, photo, source)
        return source.astype(jnp.int32), keys[1:]

    keys = as_key(key_data[_drawn(hparams, len(key_data))])
    sources = jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), frames)
    if photos is not None:
        sources = jax.tree.map(lambda *both: jnp.concatenate(both), sources, photos)
    part, usual = hparams.task.part, (hparams.ranges, hparams.task.target_size)
    objects = AnyObject(*usual) if part is None else ShownPart(*usual, part)
    draw = jax.vmap(partial(sample_example, view, world.renderer.scene, objects, sources))
    examples = draw(
        *(each.reshape(-1) for each in jax.vmap(choose_sources)(keys, jnp.arange(rendered)))
    )
    loss = partial(
        perception_loss, examples=examples, unit=view.unit, symmetry=part.symmetry if part else 0
    )
    transform, (controller_state, state) = _perception_optimizer(hparams), learner.optimizer
    agent.perception, state, metrics = gradient_step(transform, loss, agent.perception, state)
    return Learner(agent, (controller_state, state)), metrics


def _drawn(hparams: Hyperparameters, own_environments: int) -> np.ndarray:
    """Return a device's rendered environments, evenly spaced. If any is, each device has one."""
    fraction = min(hparams.network.drawn_environments / hparams.a2c.environments, 1)
    count = math.ceil(fraction * own_environments)
    return np.arange(count) * own_environments // max(count, 1)


def _perception_optimizer(hparams: Hyperparameters) -> optax.GradientTransformation:
    settings = hparams.network
    rate = trapezoid_schedule(
        settings.perception_rate, hparams.rollouts * settings.perception_updates
    )
    return muon(rate, hparams.a2c.gradient_limit)
