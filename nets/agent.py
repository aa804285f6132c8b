"""The recurrent actor-critic: an encoder of frames, an LSTM, and a head for each joint."""

import jax
import jax.numpy as jnp
from flax import nnx, struct
from jaxtyping import Array, Float, UInt8

from nets.encoders import Convolutions, Images, OwnEncoder
from nets.finder import Sightings
from nets.settings import AgentSettings
from nets.steadier import Frames, Steadier

Memory = Float[Array, "batch memory"]


class Decision(struct.PyTreeNode):
    logits: Float[Array, "... joints levels"]
    arrival: Float[Array, "..."] | None  # Log-odds that the tool is at the goal.
    geometry: Float[Array, "... geometry"] | None  # The network's guess at the true state.


class Agent(nnx.Module):
    """`geometry`, `critic_view` and `landmarks` are the sizes of what training knows to be true."""

    def __init__(
        self,
        settings: AgentSettings,
        still_views: Frames | None,
        *,
        image_size: int,
        joints: int,
        levels: int,
        geometry: int,
        critic_view: int,
        landmarks: int,
        rngs: nnx.Rngs,
    ) -> None:
        def init(gain: float = 1.0) -> nnx.Initializer:
            if settings.orthogonal:
                return nnx.initializers.orthogonal()
            return nnx.initializers.variance_scaling(gain**2, "fan_in", "uniform")

        def linear(inputs: int, outputs: int, gain: float = 1.0) -> nnx.Linear:
            return nnx.Linear(inputs, outputs, kernel_init=init(gain), rngs=rngs)

        memory, head = settings.memory_width, settings.head_width
        self.joints, self.memory_size = joints, 2 * memory
        self.steadier = None if still_views is None else Steadier(still_views)
        self.encoder = (
            Convolutions(settings, image_size, landmarks, init, rngs)
            if settings.encoder is None
            else OwnEncoder(settings.encoder(image_size, rngs), image_size)
        )
        seen = self.encoder.outputs
        # Two layers, not a cell: the first then runs once over all the steps of a rollout.
        self.gates_from_frame = linear(seen, 4 * memory)
        self.gates_from_memory = linear(memory, 4 * memory)
        self.head = linear(seen + memory, head, 1.4) if head else None
        self.actor = linear(head or memory, joints * levels, 0.01)
        self.guess = linear(head or memory, 1 + geometry, 0.1) if settings.guesses else None
        width = settings.critic_width
        self.sees_state = width > 0
        self.critic = (
            nnx.Sequential(
                linear(critic_view, width),
                nnx.relu,
                linear(width, width),
                nnx.relu,
                linear(width, 1),
            )
            if self.sees_state
            else linear(head or memory, 1)
        )

    def steadied(self, images: Images) -> tuple[Images, Float[Array, "batch 2"]]:
        """The frames that the other methods take, and how many pixels each had been off."""
        if self.steadier is None:
            return images, jnp.zeros((images.shape[0], 2))
        return self.steadier(images)

    def __call__(self, images: Images, memory: Memory) -> tuple[Array, Memory]:
        """One step: the features that `decide` and `value` read, and the next memory."""
        seen, _ = self.encoder(images)
        memory, recalled = self._remember(memory, self.gates_from_frame(seen))
        return self._features(seen, recalled), memory

    def replay(
        self, images: UInt8[Array, "time batch height width 3"], memory: Memory, ended: Array
    ) -> tuple[Float[Array, "time batch features"], Sightings | None]:
        """Many steps at once. The memory is wiped after a step that `ended`."""
        seen, found = jax.tree.map(
            lambda flat: flat.reshape(*ended.shape, *flat.shape[1:]),
            self.encoder(images.reshape(-1, *images.shape[2:])),
        )

        def step(memory: Memory, inputs: tuple[Array, Array]) -> tuple[Memory, Array]:
            gates, wiped = inputs
            memory, recalled = self._remember(memory, gates)
            return jnp.where(wiped[:, None], 0, memory), recalled

        _, recalled = jax.lax.scan(step, memory, (self.gates_from_frame(seen), ended))
        return self._features(seen, recalled), found

    def decide(self, features: Array) -> Decision:
        logits = self.actor(features)
        logits = logits.reshape(*logits.shape[:-1], self.joints, logits.shape[-1] // self.joints)
        if self.guess is None:
            return Decision(logits, None, None)
        guess = self.guess(features)
        return Decision(logits, guess[..., 0], guess[..., 1:])

    def value(self, features: Array, critic_view: Array) -> Array:
        return self.critic(critic_view if self.sees_state else features)[..., 0]

    def _remember(self, memory: Memory, gates: Array) -> tuple[Memory, Array]:
        cell, recalled = jnp.split(memory, 2, -1)
        write, keep, news, show = jnp.split(gates + self.gates_from_memory(recalled), 4, -1)
        cell = nnx.sigmoid(keep) * cell + nnx.sigmoid(write) * jnp.tanh(news)
        recalled = nnx.sigmoid(show) * jnp.tanh(cell)
        return jnp.concatenate([cell, recalled], -1), recalled

    def _features(self, seen: Array, recalled: Array) -> Array:
        if self.head is None:
            return recalled
        return nnx.relu(self.head(jnp.concatenate([seen, recalled], -1)))
