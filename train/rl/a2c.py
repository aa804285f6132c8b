"""Building the camera-only agent, its A2C update, and the optimizers that both policies use."""

from collections.abc import Callable
from typing import Any

import jax
import optax
from flax import nnx, struct
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float

from envs_mjx.arrays import Scalar
from envs_mjx.env import World
from envs_mjx.rendering.renderer import keypoint_count
from nets.policy.perception import Perception
from nets.policy.progressive import Student
from nets.policy.recurrent_agent import Agent, Sizes
from nets.policy.shift_stabilizer import Frames, ShiftStabilizer
from nets.settings import AgentSettings, ColumnSettings
from train.devices import mean_over_devices
from train.rl.a2c_loss import Losses, measure_losses, total_loss
from train.rl.experience import Experience
from train.schedule import trapezoid_schedule
from train.settings import A2CSettings

SECOND_MOMENT_DECAY = 0.99
MUON_FACTOR, MUON_MOMENTUM = 4.0, 0.8


class Learner(struct.PyTreeNode):
    """An agent and its optimizer's state."""

    agent: Any  # An `Agent`, or a `TrackingAgent`.
    optimizer: optax.OptState

    @classmethod
    def of(cls, agent: Agent, settings: A2CSettings) -> "Learner":
        return cls(agent, optimizer(settings, 1).init(agent))


class Inheritance(struct.PyTreeNode):
    """What a new agent starts from. With a teacher and no column, it starts as a copy."""

    teacher: Agent | None = None
    knowledge: Float[Array, "kinds size"] | None = None
    column: ColumnSettings | None = struct.field(pytree_node=False, default=None)
    still_views: Frames | None = None  # Of the cell, if it is not the teacher's cell.
    perception: Perception | None = None  # A tracking policy's, already trained.


def new_agent(
    world: World, settings: AgentSettings, key: Array, inheritance: Inheritance | None = None
) -> Agent:
    inheritance, rngs = inheritance or Inheritance(), nnx.Rngs(key)
    if inheritance.teacher is None:
        views = inheritance.still_views
        if views is None and settings.steady:
            views = world.renderer.still_views()
        return Agent(settings, sizes_of(world), views, inheritance.knowledge, rngs=rngs)
    agent = nnx.clone(inheritance.teacher)
    if inheritance.column is not None:
        agent = Student(agent, inheritance.column, rngs=rngs)
    if agent.stabilizer is not None and inheritance.still_views is not None:
        agent.stabilizer = ShiftStabilizer(inheritance.still_views)
    return agent


def sizes_of(world: World) -> Sizes:
    task = world.task
    return Sizes(
        image=world.image_size,
        joints=world.joint_count,
        action_bins=len(task.settings.action_levels),
        geometry=task.geometry_size,
        privileged_observation=task.geometry_size + 3,
        keypoints=keypoint_count(world.joint_count),
    )


def a2c_update(
    settings: A2CSettings,
    learner: Learner,
    updates: int,
    batch: Experience,
    on_policy: Bool[Array, "... batch"],
    behaviour: Agent | None = None,
) -> tuple[Learner, dict[str, Scalar]]:
    """Take one gradient step, out of `updates` in all. Also return the losses and weight norm.

    If an older copy of the agent collected the batch, pass it as `behaviour`: the gradient is then
    taken there, as in A3C.
    """

    def loss(agent: Agent) -> tuple[Scalar, Losses]:
        features, found = agent.replay(batch.images, batch.memory[0], batch.ended, batch.labels)
        values = agent.value(features, batch.privileged_observations)
        losses = measure_losses(agent.decide(features), found, values, batch.targets, on_policy)
        return total_loss(settings, losses), losses

    transform = optimizer(settings, updates)
    agent, state, losses = gradient_step(
        transform, loss, learner.agent, learner.optimizer, behaviour
    )
    metrics = {f"{name}_loss": value for name, value in vars(losses).items()}
    metrics["entropy"] = metrics.pop("entropy_loss")
    return Learner(agent, state), metrics | {"weight_norm": optax.tree.norm(ravel_pytree(agent)[0])}


def gradient_step(
    transform: optax.GradientTransformation,
    loss: Callable[[Any], tuple[Scalar, Any]],
    network: Any,
    state: optax.OptState,
    at: Any = None,
) -> tuple[Any, optax.OptState, Any]:
    """Apply the gradient, averaged over devices. Also return the loss's averaged metrics."""
    gradients, metrics = mean_over_devices(jax.grad(loss, has_aux=True)(at or network))
    updates, state = transform.update(gradients, state, network)
    return optax.apply_updates(network, updates), state, metrics


def muon(rate: optax.Schedule, gradient_limit: float) -> optax.GradientTransformation:
    """Return Muon, which trains a small network much further than Adam in a few hundred updates."""
    steps = optax.contrib.muon(
        lambda count: MUON_FACTOR * rate(count), beta=MUON_MOMENTUM, adam_learning_rate=rate
    )
    return optax.chain(optax.clip_by_global_norm(gradient_limit), steps)


def optimizer(settings: A2CSettings, updates: int) -> optax.GradientTransformation:
    peak = settings.learning_rate
    rate = trapezoid_schedule(peak, updates) if settings.schedule == "falling" else peak
    if settings.optimizer == "muon":
        return muon(rate if callable(rate) else lambda _: peak, settings.gradient_limit)
    steps = optax.chain(
        optax.clip_by_global_norm(settings.gradient_limit),
        optax.adam(rate, b2=SECOND_MOMENT_DECAY)
        if settings.optimizer == "adam"
        else optax.rmsprop(rate, SECOND_MOMENT_DECAY, eps_in_sqrt=False),
    )
    return optax.flatten(steps)  # Or each weight array would have its own kernels to compile.
