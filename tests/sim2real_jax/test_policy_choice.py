import pytest

import sim2real_jax as s2r
from sim2real_jax.config.policy_choice import for_device, with_policy_chosen


def test_the_defaults_are_those_of_the_design():
    on_cpu, on_gpu = (for_device(with_policy_chosen(s2r.Settings()), b) for b in ("cpu", "gpu"))
    assert on_cpu.tracks and on_cpu.translate and on_cpu.a2c.imitation_weight == 0
    assert (on_cpu.a2c.environments, on_gpu.a2c.environments) == (1024, 4096)
    assert on_cpu.steps / on_cpu.a2c.batch == on_gpu.steps / on_gpu.a2c.batch
    chosen = s2r.changed(s2r.Settings(), {"environments": 512, "steps": 1000})
    assert for_device(chosen, "gpu").a2c == chosen.a2c and for_device(chosen, "gpu").steps == 1000


@pytest.mark.parametrize(
    "values",
    [{"image_size": 32}, {"real_to_sim": True}, {"control": "torque"}, {"agent.dense_width": 9}],
)
def test_a_setting_that_only_the_camera_only_policy_has_chooses_it(values):
    values = values | {"discount": 0.5}
    chosen = with_policy_chosen(s2r.changed(s2r.Settings(), values))
    assert chosen == s2r.changed(s2r.preset("camera-only"), values)
