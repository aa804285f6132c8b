"""The tracker commits to one object, averages its sightings, and tells arrival."""

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float

Scalar = Float[Array, ""]
Flag = Bool[Array, ""]

SAME_OBJECT = 0.04  # Metres, and a few expected errors more.
NUDGED = 0.006  # The same, beyond which the object has been pushed and old sightings are void.
FORGETTING = 0.95
MOST_MISSES, LONGEST_HIDDEN, FEWEST_SIGHTINGS = 2, 20, 3
LARGEST_ERROR = 0.02  # Of an estimate that is good enough to arrive at.
# The tool has arrived once it is `THERE`, or is `CLOSE` and has stopped getting closer.
THERE, CLOSE, LEAST_GAIN, MOST_IDLE = 0.002, 0.02, 0.0002, 4
PROGRESS = 0.9  # Of what was left. Creeping closer more slowly than this is not worth the steps.
TILT_LENGTH = 0.03  # Metres that a radian of tilt counts as.


class Sightings(struct.PyTreeNode):
    """What perception makes of one frame. Those with a negative logit are nothing."""

    centre: Float[Array, "count 3"]
    logit: Float[Array, "count"]
    error: Float[Array, "count"]  # Expected, in metres.


class Track(struct.PyTreeNode):
    """All zeros when there is none. Counts are floats, as they are kept in `memory`."""

    centre: Float[Array, "3"]
    weight: Scalar  # The sum of one over each error squared, in centimetres.
    error: Scalar  # Of its best sighting. Averaging does not remove an error that stays.
    sightings: Scalar
    misses: Scalar  # Frames in a row in which its place was in plain view, and empty.
    unseen: Scalar  # Frames since the last sighting.
    nearest: Scalar  # The least that the tool has had left to go.
    idle: Scalar  # Steps since then.

    SIZE = 10

    @classmethod
    def of(cls, memory: Float[Array, "10"]) -> "Track":
        return cls(memory[:3], *(memory[n] for n in range(3, cls.SIZE)))

    @property
    def memory(self) -> Float[Array, "10"]:
        centre, *rest = vars(self).values()
        return jnp.concatenate([centre, jnp.stack(rest)])

    @property
    def exists(self) -> Flag:
        return self.weight > 0


def update(track: Track, found: Sightings, hidden: Flag) -> tuple[Track, Flag]:
    """Also tells whether this frame shows the object. `hidden`: the arm covers its place."""
    apart = jnp.sqrt(jnp.sum(jnp.square(found.centre - track.centre)[:, :2], -1))
    real = found.logit > 0
    same = real & track.exists & (apart < SAME_OBJECT + 2 * found.error)
    continues = jnp.sum(jnp.where(same, 1.0, 0.0)) > 0
    misses = jnp.where(continues, 0.0, track.misses + jnp.where(hidden, 0.0, 1.0))
    patience = jnp.where(track.sightings < FEWEST_SIGHTINGS, 2.0 * MOST_MISSES, LONGEST_HIDDEN)
    kept = track.exists & (continues | ((misses < MOST_MISSES) & (track.unseen < patience)))
    seen = continues | (~kept & (jnp.max(found.logit) > 0))

    rank = jnp.where(continues, jnp.where(same, -apart - found.error, -1e3), found.logit)
    best = jnp.argmax(rank)
    centre, error, away = (jnp.take(each, best, 0) for each in (found.centre, found.error, apart))
    steady = kept & (away < NUDGED + 3 * (error + track.error))
    old, new = jnp.where(steady, FORGETTING * track.weight, 0.0), jnp.square(0.01 / error)
    sighted = track.replace(
        centre=(old * track.centre + new * centre) / (old + new),
        weight=old + new,
        error=jnp.where(steady, jnp.minimum(track.error, error), error),
        sightings=jnp.where(steady, track.sightings, 0.0) + 1,
        misses=0 * misses,
        unseen=0 * misses,
    )
    coasting = track.replace(misses=misses, unseen=track.unseen + 1)
    memory = jnp.where(seen, sighted.memory, jnp.where(kept, coasting.memory, 0.0))
    return Track.of(memory), seen


def arrival(track: Track, distance: Scalar, tilt: Scalar) -> tuple[Track, Flag]:
    """Given how far the tool is from the goal over the track, and how far from pointing down."""
    left = distance + TILT_LENGTH * tilt
    gains = (
        (distance > CLOSE) | (left < PROGRESS * track.nearest - LEAST_GAIN) | (track.sightings <= 1)
    )
    idle = jnp.where(gains, 0.0, track.idle + 1)
    sure = (track.sightings >= FEWEST_SIGHTINGS) & (track.misses < 1)
    sure = sure & (track.error < LARGEST_ERROR)
    arrived = sure & ((left < THERE) | (idle >= MOST_IDLE))
    return track.replace(nearest=jnp.where(gains, left, track.nearest), idle=idle), arrived
