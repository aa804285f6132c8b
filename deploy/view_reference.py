"""Noticing that the camera has moved since the capture, from the still parts of the view."""

import base64

import cv2
import numpy as np

from deploy.arm_model import ArmModel
from deploy.errors import Sim2RealError
from deploy.optics import Calibration
from deploy.overlay import arm_mask

SIZE, SEARCH = 128, 20
STILL_LEVELS = 12  # A pixel is still if it is this close to its median in most photos.
LARGEST_SHIFT = 1.5  # Pixels of SIZE: about half a degree.
LEAST_DETAIL, LEAST_MATCH, CLEAR_GAIN = 0.3, 0.5, 0.02
LEAST_MATCH_WITH_SLACK = 0.3  # A knock's parallax is not undone, and lowers the match.


def make_reference(photos: np.ndarray) -> str:
    """From photos of SIZE: the grey, empty cell as base64 PNG, black where the arm often is."""
    grey = photos.mean(-1, dtype=np.float32) + 1
    grey /= np.median(grey / np.median(grey, 0), (1, 2), keepdims=True)
    empty = np.median(grey, 0)
    still = np.quantile(np.abs(grey - empty), 0.8, 0) < STILL_LEVELS
    picture = np.where(still, np.clip(np.round(empty), 1, 255), 0).astype(np.uint8)
    return base64.b64encode(cv2.imencode(".png", picture)[1].tobytes()).decode()


def check_unmoved(
    reference: str,
    frame: np.ndarray,
    camera: Calibration,
    model: ArmModel,
    joints: np.ndarray,
    slack_degrees: float,
) -> None:
    shift, match = compare(reference, frame, camera, model, joints)
    advice = "Put it back, or collect and transfer again."
    if match < (LEAST_MATCH_WITH_SLACK if slack_degrees else LEAST_MATCH):
        raise Sim2RealError(
            "The view does not match the capture: the camera has moved, or the cell has changed. "
            f"{advice}"
        )
    degrees = np.degrees(shift / camera.for_policy(SIZE).intrinsics.fx)
    if shift > LARGEST_SHIFT and degrees > slack_degrees:
        raise Sim2RealError(f"The camera has moved by about {degrees:.1f} degrees. {advice}")


def compare(
    reference: str, frame: np.ndarray, camera: Calibration, model: ArmModel, joints: np.ndarray
) -> tuple[float, float]:
    """How far the view has shifted in pixels, and how well it correlates once that is undone."""
    before = np.asarray(cv2.imdecode(np.frombuffer(base64.b64decode(reference), np.uint8), 0))
    free = arm_mask(camera.for_policy(SIZE), model, joints, grown=0.03) == 0
    usable = ((before > 0) & free).astype(np.float32)
    then, now = (
        _detail(before, usable),
        _detail(camera.intrinsics.view(frame, SIZE).mean(-1), usable),
    )
    if then.std() < LEAST_DETAIL:
        return 0.0, 1.0  # A blank scene cannot tell.
    # Shadows and new objects are strong but few. Capping them lets the rest of the view decide.
    cap = 3 * then.std()
    then, now = np.clip(then, -cap, cap), np.pad(np.clip(now, -cap, cap), SEARCH)
    scores = cv2.matchTemplate(now, then, cv2.TM_CCORR_NORMED)
    # Along a lone edge every shift scores the same, so the smallest of the best ones counts.
    shifts = np.argwhere(scores >= scores.max() - CLEAR_GAIN) - SEARCH
    return float(np.linalg.norm(shifts, axis=-1).min()), float(scores.max())


def _detail(grey: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """What lies between sensor noise and changes of lighting."""
    fine, coarse = (
        cv2.GaussianBlur(np.float32(grey) * usable, (0, 0), sigma)
        / (cv2.GaussianBlur(usable, (0, 0), sigma) + 1e-6)
        for sigma in (0.8, 3.0)
    )
    return (fine - coarse) * usable
