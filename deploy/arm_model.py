"""The robot's MJCF model in plain MuJoCo: its limits, and which moves would hit something."""

import mujoco
import numpy as np

PATH_SPACING = 0.005  # Radians between the poses that are checked along a move.


class ArmModel:
    """`margin` is the gap, in metres, that the arm keeps from the table and from itself."""

    def __init__(self, mjcf: str, margin: float = 0.0) -> None:
        spec = mujoco.MjSpec.from_string(mjcf)
        spec.worldbody.add_geom(name="table", type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
        for geom in spec.geoms:
            geom.margin = margin
        self.margin = margin
        self.mujoco = spec.compile()
        self._data = mujoco.MjData(self.mujoco)
        self.low, self.high = self.mujoco.jnt_range.T
        self.home: np.ndarray = self.mujoco.key("home").qpos.copy()

    def tool(self, joints: np.ndarray) -> np.ndarray:
        self._pose(joints)
        return self._data.site("tool").xpos.copy()

    def gap(self, joints: np.ndarray) -> float:
        """From the arm to the table or to itself, or the margin if that is less."""
        self._pose(joints)
        mujoco.mj_collision(self.mujoco, self._data)
        return float(self._data.contact.dist.min(initial=self.margin))

    def allows(self, start: np.ndarray, end: np.ndarray) -> bool:
        """Whether the whole move keeps the margin. From inside it, the gap must not shrink."""
        if not np.all((self.low <= end) & (end <= self.high) & np.isfinite(start)):
            return False
        count = int(np.abs(end - start).max() / PATH_SPACING) + 2
        least = self.gap(start)
        return all(self.gap(joints) >= least for joints in np.linspace(start, end, count)[1:])

    def _pose(self, joints: np.ndarray) -> None:
        self._data.qpos = joints
        mujoco.mj_kinematics(self.mujoco, self._data)
