"""The translator's training batches. Each depends only on the seed and the update's number."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import jax
import numpy as np
from jaxtyping import Array

from envs_mjx.env import World
from envs_mjx.keys import new_key
from envs_mjx.randomization.sample import RandomizationSample
from envs_mjx.rendering.props import paint_props
from envs_mjx.rendering.ray_casting import Frame
from envs_mjx.rendering.sensor import exposed
from train.gan.generator_loss import Batch
from train.gan.pairs import Pairs, in_chunks

Batches = Callable[[int], Batch]

BLANKED_FRACTION, BLANK_GRID, LARGEST_TILT, COLOUR_JITTER = 0.4, 8, 10.0, 0.2
FEW_PHOTOS, LARGEST_SHIFT = 48, 0.1  # The shift is a fraction of the image's side.


@dataclass(frozen=True)
class BatchSource:
    """With a `world`, its targets are painted into both domains, so translation keeps them."""

    pairs: Pairs
    world: World | None = None

    def images(self, rows: np.ndarray, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the simulated frames and the photos of these rows. Each seed places a target."""
        pairs = self.pairs
        frames, photos = pairs.drawn(rows), pairs.real(rows)
        if self.world is None:
            return np.asarray(frames.image), photos
        occlusion = {"mask": frames.mask * pairs.posed, "shadow": frames.shadow * pairs.posed}
        return in_chunks(
            lambda *chunk: _with_targets(self.world, *chunk),
            pairs.chunk,
            frames,
            frames.replace(image=photos, **occlusion),
            seeds,
        )

    def batches(
        self, rows: np.ndarray, size: int, seed: int, *, paired: bool, augmented: bool = False
    ) -> Batches:
        """With few photos, half of an `augmented` batch has the arm elsewhere in the frame."""
        shifting = augmented and paired and size > 1 and len(rows) < FEW_PHOTOS and not self.world

        def batch(number: int) -> Batch:
            random = np.random.default_rng([seed, number])

            def sample() -> tuple[np.ndarray, np.ndarray]:
                return self.images(random.choice(rows, size), random.integers(2**31, size=size))

            simulated, photos = sample()
            if shifting:
                shifted = slice(size // 2)
                simulated[shifted], photos[shifted] = self._shifted(rows, size // 2, random)
            return Batch(simulated, photos if paired else sample()[1], _uniforms(random, size))

        return batch

    def _shifted(
        self, rows: np.ndarray, count: int, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Move the arm in both images, or the generator learns each pose's place by heart."""
        pairs, chosen = self.pairs, random.choice(rows, count)
        frames, most = pairs.drawn(chosen), round(LARGEST_SHIFT * len(pairs.empty_cell))
        shifts, mask = random.integers(-most, most + 1, (count, 2)), frames.mask[..., None]

        def moved(images: np.ndarray, empty: np.ndarray) -> np.ndarray:
            layers = np.concatenate([(mask > 0) * (images - (1 - mask) * empty), mask], -1)
            each = zip(layers, shifts, strict=True)
            layers = np.stack([np.roll(layer, shift, (0, 1)) for layer, shift in each])
            return layers[..., :3] + (1 - layers[..., 3:]) * empty

        backdrop = np.asarray(pairs.scene.backdrop)
        return moved(np.asarray(frames.image), backdrop), moved(
            pairs.real(chosen), pairs.empty_cell
        )


def inpainting(batches: Batches, seed: int) -> Batches:
    """Return batches with augmented images as `photos`, and masked copies as `simulated`."""

    def batch(number: int) -> Batch:
        given, random = batches(number), np.random.default_rng([seed, number, 1])
        count, side = given.simulated.shape[:2]
        either = np.where(random.random((count, 1, 1, 1)) < 0.5, given.simulated, given.photos)
        whole = np.stack([_augment(image, random) for image in either])
        kept = random.random((count, BLANK_GRID, BLANK_GRID, 1)) >= BLANKED_FRACTION
        squares = np.arange(side) * BLANK_GRID // side
        return given.replace(simulated=whole * kept[:, squares][:, :, squares], photos=whole)

    return batch


def _augment(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    side, tilt = len(image), random.uniform(-LARGEST_TILT, LARGEST_TILT)
    turn = cv2.getRotationMatrix2D(((side - 1) / 2,) * 2, tilt, 1)
    image = cv2.warpAffine(image, turn, (side, side))
    brightness, contrast, saturation = 1 + COLOUR_JITTER * random.uniform(-1, 1, 3)
    grey = image.mean(-1, keepdims=True)
    image = grey.mean() + contrast * (grey + saturation * (image - grey) - grey.mean())
    return np.clip(brightness * image, 0, 1).astype(np.float32)


def _uniforms(random: np.random.Generator, size: int) -> np.ndarray:
    return random.random((size, 2, 3), np.float32)


@jax.jit
def _with_targets(
    world: World, simulated: Frame, photos: Frame, seeds: Array
) -> tuple[Array, Array]:
    episodes = jax.vmap(world.reset)(jax.vmap(new_key)(seeds))

    def paint(simulated: Frame, photo: Frame, sample: RandomizationSample) -> tuple[Array, Array]:
        scene, props = sample.staged(world.renderer.scene), (*sample.distractors, sample.target)
        drawn, real = (
            paint_props(scene, frame, frame.image.transpose(2, 0, 1), props)
            for frame in (simulated, photo)
        )
        return drawn.transpose(1, 2, 0), exposed(real, sample, sample.seed).transpose(1, 2, 0)

    return jax.vmap(paint)(simulated, photos, episodes.sample)
