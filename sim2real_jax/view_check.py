"""Whether a camera sees enough of the table for a policy to work."""

import numpy as np

from deploy.arm_model import ArmModel
from deploy.errors import Sim2RealError
from deploy.optics import Calibration
from envs_mjx.workspace import Workspace

AIM = "Aim the camera at it or move back, and capture again."
LEAST_IN_VIEW = 0.8
FARTHEST_CAMERA = 5.0  # Metres. The target is then about one pixel of the policy's image.


def check_view(camera: Calibration, model: ArmModel, advice: str = AIM) -> str | None:
    """Refuses a view that cannot work, and returns a warning for one that partly can."""
    if (distance := np.linalg.norm(camera.position)) > FARTHEST_CAMERA:
        raise Sim2RealError(
            f"The markers put the camera {distance:.1f} m from the robot, and the limit is "
            f"{FARTHEST_CAMERA:g} m. Move it closer, or check that markers.csv is in metres."
        )
    spots = np.pad(Workspace.of(model.mujoco).spots, ((0, 0), (0, 1)))
    camera = camera.for_policy(64)
    lens = camera.intrinsics
    off_centre = np.abs(camera.project(spots) + 0.5 - [lens.width / 2, lens.height / 2]).max(-1)
    ahead = (spots - camera.position) @ camera.rotation[2] > 0
    seen = np.mean(ahead & (off_centre < lens.width / 2))
    message = f"The centre square of the camera's frame shows {seen:.0%} of the target area."
    if seen < LEAST_IN_VIEW:
        raise Sim2RealError(f"{message} {advice}")
    return f"{message} Targets outside that square cannot be reached." if seen < 0.99 else None
