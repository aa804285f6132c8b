"""Renders what the policy sees: the arm, then translation, backdrop, props and sensor effects."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, UInt8

from envs_mjx.arrays import Channels, Colour, Flag, Image, any_in_batch, materialize, resized
from envs_mjx.randomization.ranges import Ranges
from envs_mjx.randomization.sample import RandomizationSample
from envs_mjx.rendering.camera import UP, homography, map_pixels
from envs_mjx.rendering.props import paint_props
from envs_mjx.rendering.ray_casting import Frame, render
from envs_mjx.rendering.scene import Scene, ground_fraction
from envs_mjx.rendering.sensor import blend, blurred, exposed, neighbours, pack
from envs_mjx.robots.arm import Capsules, Pose

STILL_VIEWS = 48

Images = Float[Array, "batch height width 3"]
Photos = UInt8[Array, "batch height width 3"]
Translator = Callable[[Images], Images]


class ArmPaint(struct.PyTreeNode):
    """One colour over some of the arm's shapes."""

    colour: Colour
    shapes: Float[Array, "shapes"]  # 1 where painted.


class Renderer(struct.PyTreeNode):
    """Turns poses into camera frames."""

    scene: Scene
    ranges: Ranges
    translator: Translator | None = None  # A pytree, such as a Flax module.
    fine: Scene | None = None  # The scene at the translator's size, where that differs.
    arm_paint: ArmPaint | None = None

    def translated(self, draw: Callable[[Scene], Images]) -> Images:
        """Return the images that `draw` makes of the scene, after any translator."""
        if self.translator is None:
            return materialize(draw(self.scene))
        simulated = materialize(draw(self.fine or self.scene))
        return materialize(resized(self.translator(simulated), self.scene.camera.width))

    def empty(self) -> Image:
        return self.translated(lambda scene: scene.backdrop[None])[0]

    def still_views(self) -> Images:
        """Return the stabilizer's reference: the arm in many poses, from 0 to 255.

        The images are blank if the camera never shifts, or the backdrop changes.
        """
        arm = self.scene.arm
        joints = np.random.default_rng(0).uniform(arm.low, arm.high, (STILL_VIEWS, len(arm.low)))
        shapes = jax.vmap(arm.pose)(jnp.asarray((arm.home + joints) / 2)).shapes
        views = self.translated(lambda scene: jax.vmap(render, (None, 0))(scene, shapes).image)
        return 255 * views * (self.ranges.shifts_camera & ~self.ranges.changes_backdrop)

    def table_colour(self) -> Colour:
        spots = jnp.pad(self.scene.arm.workspace.spots, ((0, 0), (0, 1)))
        columns, rows = jnp.round(self.scene.camera.project(spots)).astype(jnp.int32).clip(0).T
        return self.empty().at[rows, columns].get(mode="clip").mean(0)

    @property
    def shows_a_cell(self) -> bool:
        return self.translator is not None

    def arms(self, poses: Pose, samples: RandomizationSample, steps: Array) -> tuple[Frame, Array]:
        """Render a batch of arms. Return the frames, and their translations with channels first."""
        draw = partial(draw_arms, poses, samples, steps)
        frames = draw(self.scene)
        images = self.translated(lambda s: (frames if s is self.scene else draw(s)).image)
        frames = Frame(frames.image, *materialize((frames.mask, frames.depth, frames.shadow)))
        return frames, materialize(images.transpose(0, 3, 1, 2))

    def observe(
        self,
        poses: Pose,
        samples: RandomizationSample,
        steps: Array,
        real_frames: Photos | None = None,
    ) -> Photos:
        """Return a batch of camera frames.

        `real_frames`, photos of these poses with an empty table, replace the rendered arms.
        """
        (frames, images), limits = self.arms(poses, samples, steps), self.ranges.limits
        if real_frames is not None:
            images = materialize((real_frames / 255).transpose(0, 3, 1, 2))
        if self.arm_paint is not None:
            flags = self.arm_paint.shapes[:, None]
            colours = jnp.hstack([flags, jnp.ones_like(flags), flags])
            black = self.scene.replace(colours=colours, backdrop=0 * self.scene.backdrop)
            marked = draw_arms(poses, samples, steps, black)
            images = jax.vmap(self._paint_arm)(marked, images)

        def repaint(images: Array) -> Array:
            each = jax.vmap(self._change_backdrop, (None, 0, 0, 0))
            return each(self.empty().transpose(2, 0, 1), frames, samples, images)

        def add_props(props: Callable[[RandomizationSample], tuple], images: Array) -> Array:
            def paint(frame: Frame, sample: RandomizationSample, image: Channels) -> Channels:
                return paint_props(sample.staged(self.scene), frame, image, props(sample))

            return jax.vmap(paint)(frames, samples, images)

        def shift_camera(images: Array) -> Array:
            packed = materialize(jax.vmap(pack)(images))
            found = jax.vmap(neighbours)(packed, samples.sensor.camera_shift)
            return jax.vmap(blend)(*materialize(found))

        images = _only_if(self.ranges.changes_backdrop, repaint, images)
        images = _only_if(
            limits.distractors > 0, partial(add_props, lambda x: x.distractors), images
        )
        images = add_props(lambda x: x.parts, images)
        images = _only_if(self.ranges.shifts_camera, shift_camera, images)
        images = _only_if(limits.blur > 0, lambda x: jax.vmap(blurred)(x, samples), images)
        pixels = (255 * jax.vmap(exposed)(images, samples, steps) + 0.5).astype(jnp.int32)
        planes = materialize(jnp.clip(pixels, 0, 255).astype(jnp.uint8))
        return jnp.stack(jnp.unstack(planes, axis=1), -1)  # A CPU transposes bytes slowly.

    def _paint_arm(self, marked: Frame, image: Channels) -> Channels:
        """Recolour the arm. In `marked`, red is the painted shapes' light, and green all light."""
        assert self.arm_paint is not None
        painted, lit = marked.image[..., 0], marked.image[..., 1]
        fraction = marked.mask * painted / (lit + 1e-6)
        return (1 - fraction) * image + painted * self.arm_paint.colour[:, None, None]

    def _change_backdrop(
        self, empty: Channels, frame: Frame, sample: RandomizationSample, image: Channels
    ) -> Channels:
        """Swap the backdrop that the arm was drawn on for the one that this episode has."""
        scene, camera = self.scene, sample.camera
        ground = ground_fraction(scene.arm, camera)
        kept = [scene.table[:, None, None], scene.sky[:, None, None]]
        if self.shows_a_cell:  # A cell is known from one view, and is taken to be flat.
            moved = homography(camera, scene.camera, 0 * UP, UP)
            kept = 2 * [blend(*neighbours(pack(empty), moved))]
        below, above = (
            jnp.where(painted, paint[:, None, None], before)
            for painted, paint, before in zip(sample.painted, sample.paint, kept, strict=True)
        )
        wanted = ground * below + (1 - ground) * above
        return image + (1 - frame.mask) * (1 - sample.shadow * frame.shadow) * (wanted - empty)


def keypoints(pose: Pose, sample: RandomizationSample) -> Float[Array, "keypoints 2"]:
    """Return the pixels of the target's foot, the tool and every other joint.

    A tall target's centre looks like that of a short one farther away. Its foot does not.
    """
    foot = sample.target.box.centre * (1 - UP)
    of_arm = sample.with_parallax(jnp.concatenate([pose.tool[None], pose.joint_anchors[::2]]))
    x, y = sample.camera.project(jnp.concatenate([foot[None], of_arm])).T
    return jnp.stack(map_pixels(sample.sensor.inverse_shift, x, y), -1)


def keypoint_count(joints: int) -> int:
    return 2 + (joints + 1) // 2


def _only_if(wanted: Flag | bool, change: Callable[[Array], Array], images: Array) -> Array:
    """Apply `change` if wanted. Turned off it costs nothing, and turning it on compiles nothing."""
    flag = jnp.asarray(wanted)

    def if_wanted(same: Array) -> Array:
        return jax.lax.cond(flag, change, lambda _: same, same)

    return jax.lax.cond(any_in_batch(flag), if_wanted, lambda same: same, images)


@partial(jax.vmap, in_axes=(0, 0, 0, None))
def draw_arms(pose: Pose, sample: RandomizationSample, step: Array, scene: Scene) -> Frame:
    """Render a batch of poses in one scene, each with its sample's camera, light and jitter."""
    shapes = pose.shapes
    shift = sample.arm_jitter * sample.gaussian(step, 0, shapes.start.shape)
    start, end = (sample.with_parallax(points) + shift for points in (shapes.start, shapes.end))
    return render(sample.staged(scene), Capsules(start, end, shapes.radius))
