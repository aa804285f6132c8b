"""A simulated arm, gripper and camera, in a cell that looks unlike the training scene."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from deploy import interfaces
from deploy.capture.folder import Marker, add_photo, write_intrinsics, write_markers
from deploy.capture.marker_sheet import SIDE as MARKER_SIDE
from deploy.capture.part_photos import PART_PHOTOS, add_part_photo
from deploy.capture.photos import write_photo
from deploy.errors import Sim2RealError
from deploy.interfaces import Camera, Gripper, Robot
from deploy.safety.arm_model import ArmModel
from deploy.vision.optics import Intrinsics
from envs_mjx.arrays import Image
from envs_mjx.keys import new_key
from envs_mjx.randomization.colours import rgb
from envs_mjx.randomization.props import Prop
from envs_mjx.rendering.camera import Pinhole, orbit_camera
from envs_mjx.rendering.props import paint_props
from envs_mjx.rendering.ray_casting import render
from envs_mjx.rendering.scene import Scene, simulated_scene
from envs_mjx.robots.arm import load_arm
from envs_mjx.settings import USUAL_RED, TaskSettings
from envs_mjx.tasks.pick import Pick
from envs_mjx.tasks.reach import Reach
from envs_mjx.tasks.types import Grip
from sim2real_jax.config.checks import check_colours
from sim2real_jax.config.resolution import DEFAULTS, for_arm
from sim2real_jax.config.robots import RobotModel, robot_model
from sim2real_jax.config.schema import Settings
from sim2real_jax.practice.hand import Hand
from sim2real_jax.practice.objects import PracticeObject, named_object
from sim2real_jax.practice.room import lay_markers, paint_room
from sim2real_jax.practice.table import MOST_OTHERS, as_prop, others_around
from sim2real_jax.runs.folder import refuse_if_used
from sim2real_jax.runs.world import as_calibration
from sim2real_jax.runtime.cpu import tune_for_jax
from train.devices import brief_jit

WIDTH, HEIGHT, MARKER_PHOTO_ZOOM = 192, 144, 6
MARKER_SPOTS = [(0.2, -0.45), (0.2, 0.45), (0.45, -0.35), (0.45, 0.35), (0.6, 0.0)]
LIGHT = (0.35, -0.55, 0.76)  # Like MARKER_SPOTS: ahead of the robot, to its left, up.
THICKNESS = 1.06  # A real arm is never quite its model.
WHITE_BALANCE, GAMMA, VIGNETTE, BLUR, FLICKER, NOISE = (1.06, 1.0, 0.9), 0.9, 0.35, 0.6, 0.02, 0.015
CLOSE_UP_ZOOM = 8
CLEAR_OF_GRIPPER, PLACING_TRIES, WORKSPACE_SLACK = 0.15, 20, 0.02


class Moment(NamedTuple):
    """All that a frame shows."""

    joints: np.ndarray
    opening: float | None
    props: tuple[Prop, ...]  # The target, and then the others.


class PracticeCell(Robot, Camera, Gripper):
    """The arm, the camera and, for the pick task, the gripper.

    `target` and `others` are named as `blue-bar`, or with metres as `steel-can:0.05x0.08`.
    Without `target` it is a cube of `target_colour`. `goal` is where the tool should end a reach.
    """

    simulated = True
    _joints: np.ndarray

    def __init__(
        self,
        robot: str | Path | RobotModel,
        *,
        task: TaskSettings | None = None,
        target: str | None = None,
        others: Sequence[str] = (),
        target_colour: str = USUAL_RED,
        seed: int = 0,
        zoom: int = 1,
    ) -> None:
        check_colours("target_colour", (target_colour,))
        settings = Settings(task=task) if task and task.traits.picks else DEFAULTS
        mjcf = robot_model(robot, settings).mjcf
        self._task = task = task or for_arm(settings, mjcf).task
        cube = PracticeObject(rgb(target_colour), (task.target_size,) * 3)
        self._part = cube if target is None else named_object(target)
        self._others = list(map(named_object, [others] if isinstance(others, str) else others))
        if len(self._others) > MOST_OTHERS:
            raise Sim2RealError(f"The table has room for {MOST_OTHERS} others. Give fewer.")
        self._model = ArmModel(mjcf, task.margin, task.keep_out)
        self.hand = Hand(self._model, self._part) if self._model.jaws else None
        if task.traits.picks:
            self._picking_hand()
        tune_for_jax()  # This starts JAX, and a script may go on to train.
        self._arm = arm = load_arm(mjcf)
        self.model = arm.name
        self._random = np.random.default_rng(seed)
        side = np.radians(arm.workspace.camera_side_degrees)
        self._rotation = cv2.Rodrigues(np.array([0, 0, side]))[0]
        spots = (np.array(MARKER_SPOTS) @ self._rotation[:2, :2].T).round(4).tolist()
        self.markers = [Marker(number, x, y, MARKER_SIDE) for number, (x, y) in enumerate(spots)]
        self._scene = self._empty = self._build_scene(zoom)
        self._marked = self._build_scene(zoom, self.markers)
        self.camera = as_calibration(self._scene.camera)
        rows, columns = np.indices((zoom * HEIGHT, zoom * WIDTH)) / zoom
        off_centre = ((rows - HEIGHT / 2) ** 2 + (columns - WIDTH / 2) ** 2) / HEIGHT**2
        self._gain = np.float32((1 - VIGNETTE * off_centre)[..., None] * WHITE_BALANCE)
        reach = Reach(arm, replace(task, absent_share=0.0, part=None))
        self._reset = brief_jit(lambda seed: reach.reset(new_key(seed)), unoptimized=True)
        self._clear_table()

    def joints(self) -> np.ndarray:
        return self._joints.copy()

    def move_to(self, joints: np.ndarray, seconds: float) -> None:
        """Go there at once, however long the move is meant to take."""
        start, self._joints = self._joints, np.array(joints, float)
        if self.hand:
            self.hand.follow(start, self._joints)
            self._show_contacts(self.hand)

    def stop(self) -> None:
        """Do nothing, since every move is instant."""

    @property
    def stroke(self) -> float:
        """The metres between the open fingers."""
        return self._picking_hand().stroke

    def set_closed(self, closed: bool) -> None:
        hand = self._picking_hand()
        hand.set_closed(closed)
        self._show_contacts(hand)

    def opening(self) -> float | None:
        return self.hand.contacts.opening if self.hand else None

    def open(self, size: tuple[int, int] | None) -> None:
        self.read()  # Compiles, so that the first frame is not late.

    def intrinsics(self) -> Intrinsics:
        return self.camera.intrinsics

    def expect(self, scene: interfaces.TableSetup) -> None:
        """Set up the table. The arm and the fingers stay as they are.

        The target goes somewhere new, unless the gripper has set it down in the workspace.
        """
        spot, yaw = np.asarray(self.target.box.centre[:2]), float(self.target.box.yaw)
        in_reach = self._arm.workspace.holds(spot, WORKSPACE_SLACK)
        if not (scene == "target" and self.hand and self.hand.has_set_down and in_reach):
            for _ in range(PLACING_TRIES):
                _, spot, yaw = self._new_episode()
                from_tool = np.linalg.norm(self._model.tool(self._joints) - [*spot, 0])
                if not self.hand or from_tool > CLEAR_OF_GRIPPER + self._part.radius:
                    break
        self._lay(scene, spot, yaw, with_others=scene == "target")

    def read(self) -> np.ndarray:
        frame = cv2.GaussianBlur(self.picture(self.moment()), (0, 0), BLUR) * self._gain
        frame = (frame * (1 + FLICKER * self._random.normal())) ** GAMMA
        frame = frame + NOISE * self._random.standard_normal(frame.shape, np.float32)
        return (255 * frame.clip(0, 1)).astype(np.uint8)

    def start_episode(self, *, target_shown: bool = True) -> None:
        """Put the objects somewhere new, and the arm near home with open fingers."""
        self._joints, spot, yaw = self._new_episode()
        self._lay("target" if target_shown else "empty", spot, yaw, with_others=True)
        if self.hand:
            self.hand.set_closed(False)

    def moment(self) -> Moment:
        return Moment(self._joints, self.opening(), (self.target, *self.others))

    def picture(self, moment: Moment) -> np.ndarray:
        """Return the camera's view from 0 to 1, without the flaws of its lens and sensor."""
        return self._drawn(self._scene, moment)

    def close_up(self, moment: Moment, point: np.ndarray, side: int) -> np.ndarray:
        """Return a square `picture` of this many pixels around a point, through a long lens."""
        scene, backdrop = self._large
        size = np.array([scene.camera.width, scene.camera.height])
        corner = np.clip(as_calibration(scene.camera).project(point) - side / 2, 0, size - side)
        left, top = corner.round().astype(int)
        camera = scene.camera.window(np.array([left, top], np.float32), side, side)
        window = backdrop[top : top + side, left : left + side]
        return self._drawn(scene.replace(camera=camera, backdrop=window), moment)

    def distance(self, joints: np.ndarray) -> float:
        """Return the distance from the tool point to the goal, with the arm at these angles."""
        return float(np.linalg.norm(self._model.tool(joints) - self.goal))

    def photograph(self, folder: Path | str, photos: int = 400, *, show: bool = False) -> Path:
        """Write a capture folder. `show` adds photos of the target alone, as `object/`."""
        folder = Path(folder)
        refuse_if_used(folder)
        self._clear_table()
        write_intrinsics(folder, self.intrinsics())
        for number in range(photos):
            self.move_to(self._random_pose(), 0)
            add_photo(folder, number, self.read(), self.joints())

        scene = self._build_scene(MARKER_PHOTO_ZOOM, self.markers)
        rendered = np.asarray(_render(scene, self._arm.home, None, ()))
        write_photo(
            folder / "markers.jpg", (255 * cv2.GaussianBlur(rendered, (0, 0), 1)).astype(np.uint8)
        )
        write_markers(folder, self.markers)
        if show:
            self.move_to(self._model.home, 0)
            for _ in range(PART_PHOTOS):
                self.expect("part")
                add_part_photo(folder, self.read())
            self.expect("empty")
        return folder

    def _picking_hand(self) -> Hand:
        if self.hand is None:
            raise Sim2RealError(
                "This robot's model has no fingers that move. Give the cell and any `robot_model` "
                "the pick task."
            )
        return self.hand

    def _clear_table(self) -> None:
        self.start_episode(target_shown=False)
        self.others: list[Prop] = [other.replace(opacity=np.float32(0)) for other in self.others]

    def _new_episode(self) -> tuple[np.ndarray, np.ndarray, float]:
        """Sample the arm's joints, and the target's (x, y) and yaw."""
        state = self._reset(self._random.integers(2**31))
        length, width, _ = self._part.size
        yaw = float(state.target.yaw) * (1 if length == width else 2)  # A cube's is up to 90°.
        return np.array(state.pose.joints, float), np.asarray(state.target.centre)[:2], yaw

    def _lay(
        self, scene: interfaces.TableSetup, spot: np.ndarray, yaw: float, *, with_others: bool
    ) -> None:
        shown, self.goal = scene in ("target", "part"), np.append(spot, self._task.goal_height)
        self._scene = self._marked if scene == "markers" else self._empty
        self.target = as_prop(self._part, spot, yaw, shown=shown)
        places = others_around(self._part, spot, self._others, self._arm.workspace, self._random)
        self.others = [
            as_prop(other, *place, shown=with_others)
            for other, place in zip(self._others, places, strict=True)
        ]
        if self.hand:
            self.hand.lay(self._joints, spot if shown else None, yaw, to_pick=scene == "target")

    def _show_contacts(self, hand: Hand) -> None:
        if hand.has_part:
            centre, yaw = np.float32(hand.contacts.centre), np.float32(hand.contacts.yaw)
            self.target = self.target.replace(box=self.target.box.replace(centre=centre, yaw=yaw))

    def _drawn(self, scene: Scene, moment: Moment) -> np.ndarray:
        def nearness(prop: Prop) -> float:
            return -float(np.linalg.norm(self.camera.position - np.asarray(prop.box.centre)))

        props = tuple(sorted(moment.props, key=nearness))
        return np.asarray(_render(scene, np.float32(moment.joints), moment.opening, props))

    @cached_property
    def _large(self) -> tuple[Scene, np.ndarray]:
        scene = self._build_scene(CLOSE_UP_ZOOM)
        return scene, np.asarray(scene.backdrop)

    def _random_pose(self) -> np.ndarray:
        """Sample a pose between home and one with the tool low over the front of the bench."""
        model = self._model
        while True:
            far = self._random.uniform(model.low, model.high)
            ahead, _, height = model.tool(far) @ self._rotation
            pose = model.home + np.sqrt(self._random.uniform()) * (far - model.home)
            if ahead > 0 and 0 < height < 0.25 and model.gap(pose) >= model.margin:
                return pose

    def _build_scene(self, zoom: int, markers: list[Marker] | None = None) -> Scene:
        camera = orbit_camera(
            side_degrees=self._arm.workspace.camera_side_degrees - 12,
            elevation_degrees=36,
            distance=1.75,
            aim=self._rotation @ [0.08, 0, 0.14],
            field_of_view_degrees=42.5,
            width=zoom * WIDTH,
            height=zoom * HEIGHT,
        )
        origin = np.asarray(camera.position)
        rays = np.moveaxis(np.asarray(jax.jit(Pinhole.pixel_rays)(camera)), 0, -1)
        room = lay_markers(
            paint_room(origin, rays, self._rotation[:, 0]), origin, rays, markers or []
        )
        light = self._rotation @ LIGHT / np.linalg.norm(LIGHT)
        return simulated_scene(self._arm, camera).replace(
            backdrop=jnp.asarray(room),
            light=jnp.asarray(light),
            colours=jnp.asarray(0.12 + 0.85 * self._arm.colours[:, ::-1]),
        )


@brief_jit
def _render(scene: Scene, joints: Array, opening: Array | None, props: tuple[Prop, ...]) -> Image:
    pose, no = scene.arm.pose(joints), jnp.zeros((), bool)
    shapes = (
        pose if opening is None else Pick(scene.arm).shown(pose, Grip(opening, no, no))
    ).shapes
    frame = render(scene, shapes.replace(radius=THICKNESS * shapes.radius))
    return paint_props(scene, frame, frame.image.transpose(2, 0, 1), props).transpose(1, 2, 0)
