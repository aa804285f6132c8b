import numpy as np
import pytest

import sim2real_jax as s2r
from deploy.arm_model import ArmModel
from deploy.optics import Calibration
from sim2real_jax.view_check import check_view


def from_above(height):
    """Its centre square is as wide on the table as the camera is high."""
    lens = s2r.Intrinsics(200, 100, 100, 100, 99.5, 49.5)
    camera = Calibration(lens, np.array([0.3, 0, height]), np.diag([1.0, -1, -1]))
    return check_view(camera, ArmModel(s2r.built_in_models()["irb120"]))


def test_a_workspace_out_of_the_centre_square_is_reported_or_refused():
    assert from_above(0.61) is None
    assert "cannot be reached" in from_above(0.58)
    with pytest.raises(s2r.Sim2RealError, match="Aim the camera"):
        from_above(0.3)
