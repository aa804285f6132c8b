"""The recurrent actor-critic: two convolutions, a dense layer, an LSTM, a head per joint."""

import jax
import jax.numpy as jnp
from flax import nnx, struct
from jaxtyping import Array, Float, UInt8

from nets.patches import OverlappingConv, to_patches
from nets.settings import AgentSettings

Images = UInt8[Array, "batch height width 3"]
Memory = Float[Array, "batch memory"]

STRIDE = 4
CONTRAST = 4.0  # Brings a frame's difference from the empty scene to about 1 on the arm.


class Decision(struct.PyTreeNode):
    logits: Float[Array, "... joints levels"]
    arrival: Float[Array, "..."] | None  # Log-odds that the tool is at the goal.
    geometry: Float[Array, "... geometry"] | None  # The network's guess at the true state.


class Agent(nnx.Module):
    """`geometry` and `critic_view` are the sizes of the true-state vectors used in training.

    With `geometry` 0 there is no guess at the state or at arrival, as in the published network.
    """

    def __init__(
        self,
        settings: AgentSettings,
        empty_scene: Float[Array, "height width 3"],
        *,
        joints: int,
        levels: int,
        geometry: int,
        critic_view: int,
        rngs: nnx.Rngs,
    ) -> None:
        def linear(inputs: int, outputs: int, gain: float = 1.0) -> nnx.Linear:
            init = nnx.initializers.variance_scaling(gain**2, "fan_in", "uniform")
            return nnx.Linear(inputs, outputs, kernel_init=init, rngs=rngs)

        first, second = settings.first_filters, settings.second_filters
        dense, memory, head = settings.dense_width, settings.memory_width, settings.head_width
        rows, columns = (((side - 8) // 4 - 4) // 2 + 1 for side in empty_scene.shape[:2])
        self.joints, self.memory_size = joints, 2 * memory
        empty_patches = to_patches(empty_scene[None], STRIDE)
        self.empty_scene = nnx.Variable(empty_patches) if settings.normalize else None
        self.first = OverlappingConv(3, first, STRIDE, rngs=rngs)
        self.second = nnx.Conv(first, second, (5, 5), 2, padding="VALID", rngs=rngs)
        self.dense = linear(rows * columns * second, dense)
        self.norm = nnx.LayerNorm(dense, rngs=rngs) if settings.normalize else None
        # Two layers, not a cell: the first then runs once over all the steps of a rollout.
        self.gates_from_frame = linear(dense, 4 * memory)
        self.gates_from_memory = linear(memory, 4 * memory)
        self.head = linear(dense + memory, head, 1.4) if head else None
        self.actor = linear(head or memory, joints * levels, 0.01)
        self.guess = linear(head or memory, 1 + geometry, 0.1) if geometry else None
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

    def __call__(self, images: Images, memory: Memory) -> tuple[Array, Memory]:
        """One step: the features that `decide` and `value` read, and the next memory."""
        seen = self._see(images)
        memory, recalled = self._remember(memory, self.gates_from_frame(seen))
        return self._features(seen, recalled), memory

    def replay(
        self, images: UInt8[Array, "time batch height width 3"], memory: Memory, ended: Array
    ) -> Float[Array, "time batch features"]:
        """The features of many steps at once. The memory is wiped after a step that `ended`."""
        seen = self._see(images.reshape(-1, *images.shape[2:])).reshape(*ended.shape, -1)

        def step(memory: Memory, inputs: tuple[Array, Array]) -> tuple[Memory, Array]:
            gates, wiped = inputs
            memory, recalled = self._remember(memory, gates)
            return jnp.where(wiped[:, None], 0, memory), recalled

        _, recalled = jax.lax.scan(step, memory, (self.gates_from_frame(seen), ended))
        return self._features(seen, recalled)

    def decide(self, features: Array) -> Decision:
        logits = self.actor(features)
        logits = logits.reshape(*logits.shape[:-1], self.joints, logits.shape[-1] // self.joints)
        if self.guess is None:
            return Decision(logits, None, None)
        guess = self.guess(features)
        return Decision(logits, guess[..., 0], guess[..., 1:])

    def value(self, features: Array, critic_view: Array) -> Array:
        return self.critic(critic_view if self.sees_state else features)[..., 0]

    def _see(self, images: Images) -> Array:
        patches = to_patches(images, STRIDE).astype(jnp.float32) / 255
        if self.empty_scene is not None:
            patches = CONTRAST * (patches - jax.lax.stop_gradient(self.empty_scene[...]))
        maps = nnx.relu(self.second(nnx.relu(self.first(patches))))
        seen = self.dense(maps.reshape(maps.shape[0], self.dense.in_features))
        return nnx.relu(seen if self.norm is None else self.norm(seen))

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
