import numpy as np
import pytest

import sim2real_jax as s2r
from deploy.vision.reference import ViewReference
from sim2real_jax.stages.policy_file import camera_slack


@pytest.mark.parametrize(("contrast", "degrees"), [(0, 0), (100, 3.5 + np.degrees(0.015 / 2))])
def test_a_tracking_policy_allows_no_camera_shift_in_a_blank_cell(contrast, degrees):
    squares = np.random.default_rng(0).random((9, 12, 1)).repeat(8, 0).repeat(8, 1).repeat(3, 2)
    reference = ViewReference.without_joints(np.uint8([100 + contrast * squares] * 2)).to_json()
    assert camera_slack(s2r.Settings(), np.array([0, 0, 2]), reference) == pytest.approx(degrees)
