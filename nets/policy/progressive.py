"""Progressive networks: a small new column with lateral connections from a frozen agent."""

import jax
import jax.numpy as jnp
from flax import nnx

from nets.patches import HalvingConv
from nets.policy.encoders import CameraFrames, Convolutions, initializer
from nets.policy.recurrent_agent import Activations, Agent, Labels, Memory, Unroll
from nets.settings import ColumnSettings


class Student(Agent):
    """A progressive network whose outputs start equal to its teacher's."""

    def __init__(self, teacher: Agent, column: ColumnSettings, *, rngs: nnx.Rngs) -> None:
        theirs = teacher.settings
        super().__init__(column.beside(theirs), teacher.sizes, rngs=rngs)
        init, encoder = initializer(theirs), teacher.encoder

        def lateral(inputs: int, outputs: int) -> nnx.Linear:
            return nnx.Linear(inputs, outputs, use_bias=False, kernel_init=init, rngs=rngs)

        self.teacher, self.kinds = teacher, teacher.kinds
        self.carry_size += teacher.carry_size
        self.stabilizer = nnx.data(nnx.clone(teacher.stabilizer))
        if isinstance(encoder, Convolutions):  # A user's own encoder shows only its last layer.
            filters = theirs.first_filters, column.second_filters
            self.from_maps = HalvingConv(*filters, init, lateral=True, rngs=rngs)
            self.from_halved = lateral(encoder.dense.in_features, column.dense_width)
        self.from_seen = lateral(encoder.outputs, self.encoder.outputs)
        self.from_recalled = lateral(theirs.memory_width, self.encoder.outputs)
        self.actor = _widened(teacher.actor, self.actor, rngs)
        if teacher.guess is not None and self.guess is not None:
            self.guess = _widened(teacher.guess, self.guess, rngs)
        if isinstance(teacher.critic, nnx.Linear) and isinstance(self.critic, nnx.Linear):
            self.critic = _widened(teacher.critic, self.critic, rngs)
        elif not self.privileged_critic:
            self.critic = nnx.Linear(self.actor.in_features, 1, kernel_init=init, rngs=rngs)
        else:  # A privileged critic reads neither column.
            self.critic = nnx.clone(teacher.critic)

    def activations(
        self, images: CameraFrames, carry: Memory, labels: Labels | None, unroll: Unroll
    ) -> tuple[Activations, Memory]:
        split = self.teacher.carry_size
        frozen = jax.lax.stop_gradient(self.teacher)
        teacher, teacher_carry = frozen.activations(images, carry[:, :split], labels, unroll)
        theirs, lateral = teacher.encoding, None
        if theirs.maps is not None and theirs.halved is not None:
            lateral = self.from_maps(theirs.maps), self.from_halved(theirs.halved)
        encoding = self.encoder(images, lateral)
        summed = encoding.features + self.from_seen(theirs.features)
        inputs = (summed + self.from_recalled(teacher.hidden)) / 3
        own, carry = self._recurrent(encoding, inputs, carry[:, split:], unroll)
        features = jnp.concatenate([teacher.features, own.features], -1)
        return own.replace(features=features), jnp.concatenate([teacher_carry, carry], -1)


def _widened(theirs: nnx.Linear, own: nnx.Linear, rngs: nnx.Rngs) -> nnx.Linear:
    """Return a layer that reads both columns, with the student's weights starting at zero."""
    wide = nnx.Linear(theirs.in_features + own.in_features, theirs.out_features, rngs=rngs)
    wide.kernel[...] = jnp.pad(theirs.kernel[...], ((0, own.in_features), (0, 0)))
    wide.bias = nnx.clone(theirs.bias)
    return wide
