"""Scoring a policy file's perception on held-out photos of the capture, with targets drawn in.

OpenCV draws them, so the score does not rest on the renderer that perception trained on.
"""

from dataclasses import replace

import cv2
import numpy as np

from deploy.capture.folder import Capture
from deploy.capture.photos import write_photo
from deploy.policy_file import Policy
from deploy.safety.arm_model import ArmModel
from deploy.solid import Solid
from deploy.vision.optics import Calibration
from deploy.vision.overlay import arm_mask, paint_solid
from envs_mjx.randomization.colours import rgb
from envs_mjx.robots.workspace import Workspace
from envs_mjx.settings import UNIFORM, USUAL_RED, Randomization
from sim2real_jax.captures.workspace_view import in_view
from sim2real_jax.runs.folder import RunFolder
from sim2real_jax.runs.records import PhotoScore
from sim2real_jax.runtime.progress import stage

CUBES, MOST_PHOTOS, TRIES, SHOWN, SHEET_WIDTH = 120, 40, 20, 6, 424
ANY_COLOUR = (USUAL_RED, "#ebc714", "#0d38b8")
FOUND_WITHIN = 0.05  # Metres. A detection that is farther off is of something else.


def ensure_photo_score(
    run: RunFolder, capture: Capture, held_out_rows: np.ndarray, ranges: Randomization
) -> None:
    if run.photo_score.exists() or not capture.has_joints:
        return
    with stage("Trying perception on held-out photos"):
        score, sheet = _score(Policy(run.policy), capture.only(held_out_rows[:MOST_PHOTOS]), ranges)
        write_photo(run.path / "photo_score.jpg", sheet)
        run.photo_score.write(score)


def _score(
    policy: Policy, held_out: Capture, ranges: Randomization
) -> tuple[PhotoScore, np.ndarray]:
    model, camera, random = ArmModel(policy.info.mjcf), policy.info.camera, np.random.default_rng(0)
    named = [each for each in ranges.target_colours if each.lower() != UNIFORM]
    colours, false_sightings = list(map(rgb, named or ANY_COLOUR)), 0
    errors: list[float] = []
    pictures: list[np.ndarray] = []
    spots = Workspace.of(model.mujoco).spots
    spots = spots[in_view(camera, spots, whole_frame=True)]
    sizes = np.clip([0.75, 1.25], *ranges.target_scale) * policy.info.target_size
    opening = model.jaws.stroke if model.jaws else None

    def next_solid() -> Solid:
        """Return the shown part, or else a cube of a size and a colour that training had."""
        cube = Solid.cube(random.uniform(*sizes), colours[len(errors) % len(colours)])
        if (part := policy.info.part) is None:
            return cube
        solid = Solid.of(policy.info)
        return replace(solid, colour=cube.colour) if min(part["colour"]) < 0 else solid

    for file, joints in zip(held_out.files, held_out.joints, strict=True):
        photo = held_out.frame(file)
        false_sightings += bool(policy.act(photo, policy.blank_memory, joints, opening).target_seen)
        view = camera.resized(photo.shape[1], photo.shape[0])
        for _ in range(CUBES // len(held_out.files)):
            solid = next_solid()
            side = max(solid.size)
            spot = _unoccluded_spot(view, model, joints, random.permutation(spots)[:TRIES], side)
            drawn = {"spot": spot, "solid": solid, "yaw": random.uniform(0, np.pi)}
            frame = paint_solid(photo, joints, camera=camera, model=model, **drawn)  # type: ignore[arg-type]
            target = policy.act(frame, policy.blank_memory, joints, opening).target
            errors.append(np.inf if target is None else float(np.linalg.norm(target[:2] - spot)))
        if len(pictures) < SHOWN:
            pictures.append(_marked(frame, view, target))
    found = 1000 * np.array([error for error in errors if error < FOUND_WITHIN])
    median, most = np.quantile(found, [0.5, 0.95]).round(1).tolist() if found.size else (None, None)
    score = PhotoScore(
        len(held_out.files), len(errors), found.size / len(errors), median, most, false_sightings
    )
    pictures += pictures[:1] * (len(pictures) % 2)
    return score, np.vstack([np.hstack(pictures[n : n + 2]) for n in range(0, len(pictures), 2)])


def _unoccluded_spot(
    camera: Calibration, model: ArmModel, joints: np.ndarray, spots: np.ndarray, side: float
) -> np.ndarray:
    """Return the first of these spots at which the arm would not hide a cube, if there is one."""
    covered = arm_mask(camera, model, joints, grown=side / 2)
    pixels = camera.project(np.c_[spots, np.full(len(spots), side / 2)]).round().astype(int)
    columns, rows = np.clip(pixels, 0, np.array(covered.shape[::-1]) - 1).T
    return spots[covered[rows, columns].argmin()]


def _marked(frame: np.ndarray, camera: Calibration, target: np.ndarray | None) -> np.ndarray:
    size = SHEET_WIDTH, round(SHEET_WIDTH * frame.shape[0] / frame.shape[1])
    picture = cv2.resize(frame, size, interpolation=cv2.INTER_AREA)
    if target is not None:
        x, y = camera.resized(*size).project(target[None])[0].round().astype(int).tolist()
        cv2.drawMarker(picture, (x, y), (255, 255, 255), cv2.MARKER_CROSS, 9)
    return picture
