import pytest

from sim2real_jax.runs.folder import same_but_for_area

MODEL = """<mujoco><custom><numeric name="target_x" data="0.2 {far}"/></custom><worldbody>
<geom type="capsule" size="{radius} 0.02" quat="{turn} 0.707082 0.707082 0"/>
</worldbody></mujoco>"""
USUAL = {"far": 0.6, "radius": 0.04, "turn": 0.00845054}


@pytest.mark.parametrize(
    ("change", "same"),
    [
        ({"far": 0.4, "turn": 0.00845053}, True),
        ({"radius": 0.041}, False),
        ({"turn": 0.009}, False),
    ],
)
def test_a_model_with_a_cut_workspace_is_the_same_robot_despite_rounding(change, same):
    assert same_but_for_area(MODEL.format(**USUAL), MODEL.format(**USUAL | change)) == same
