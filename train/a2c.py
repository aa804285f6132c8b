"""The one update of synchronous A2C, on a rollout and on earlier ones."""

import jax
import optax
from flax import nnx, struct
from jaxtyping import Array, Bool

from envs_mjx.arrays import Scalar
from envs_mjx.observe import landmark_count
from envs_mjx.world import World
from nets.agent import Agent
from nets.settings import AgentSettings
from train.a2c_loss import Losses, measure_losses, total_loss
from train.devices import mean_over_devices
from train.experience import Experience
from train.schedule import falling_rate
from train.settings import A2CSettings

SQUARES_DECAY = 0.99


class Learner(struct.PyTreeNode):
    agent: Agent
    optimizer: optax.OptState

    @classmethod
    def of(cls, agent: Agent, settings: A2CSettings) -> "Learner":
        return cls(agent, _optimizer(settings, 1).init(agent))


def new_agent(world: World, settings: AgentSettings, key: Array) -> Agent:
    task = world.task
    return Agent(
        settings,
        world.studio.still_views() if settings.steady else None,
        image_size=world.image_size,
        joints=world.joint_count,
        levels=len(task.settings.action_levels),
        geometry=task.geometry_size,
        critic_view=task.geometry_size + 3,
        landmarks=landmark_count(world.joint_count),
        rngs=nnx.Rngs(key),
    )


def improve(
    settings: A2CSettings,
    learner: Learner,
    updates: int,
    seen: Experience,
    on_policy: Bool[Array, "batch"],
) -> tuple[Learner, dict[str, Scalar]]:
    """One of so many `updates`. Also gives each loss, and the size of the new weights."""

    def loss(agent: Agent) -> tuple[Scalar, Losses]:
        features, found = agent.replay(seen.images, seen.memory[0], seen.ended)
        values = agent.value(features, seen.critic_views)
        losses = measure_losses(agent.decide(features), found, values, seen.targets, on_policy)
        return total_loss(settings, losses), losses

    agent = learner.agent
    gradients, losses = mean_over_devices(jax.grad(loss, has_aux=True)(agent))
    changes, state = _optimizer(settings, updates).update(gradients, learner.optimizer, agent)
    agent = optax.apply_updates(agent, changes)
    figures = {f"{name}_loss": value for name, value in vars(losses).items()}
    figures["entropy"] = figures.pop("entropy_loss")
    return Learner(agent, state), figures | {"weight_norm": optax.tree.norm(agent)}


def _optimizer(settings: A2CSettings, updates: int) -> optax.GradientTransformation:
    peak = settings.learning_rate
    rate = falling_rate(peak, updates) if settings.schedule == "falling" else peak
    return optax.chain(
        optax.clip_by_global_norm(settings.gradient_limit),
        optax.adam(rate, b2=SQUARES_DECAY)
        if settings.optimizer == "adam"
        else optax.rmsprop(rate, SQUARES_DECAY, eps_in_sqrt=False),
    )
