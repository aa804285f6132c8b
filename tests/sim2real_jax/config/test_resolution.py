from dataclasses import replace

import pytest

import sim2real_jax as s2r
from sim2real_jax.cli import run_command
from sim2real_jax.config.resolution import for_capture, for_device, with_policy_chosen
from sim2real_jax.config.user_code import learning_from_reward


def test_the_defaults_are_those_of_the_design():
    on_cpu, on_gpu = (for_device(with_policy_chosen(s2r.Settings()), b) for b in ("cpu", "gpu"))
    assert on_cpu.tracks and on_cpu.translate and on_cpu.a2c.imitation_weight == 0
    assert (on_cpu.a2c.environments, on_gpu.a2c.environments) == (1024, 2048)
    assert on_gpu.tracking.drawn_environments > on_gpu.a2c.environments / 2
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


@pytest.fixture
def from_flags(monkeypatch):
    def from_flags(*flags):
        got = {}
        monkeypatch.setattr(s2r, "fit", lambda *_, **named: got.update(named), raising=False)
        run_command(["fit", "c", "--robot", "ur3e", "--out", "r", *map(str, flags)])
        return got["settings"]

    return from_flags


def test_a_value_that_equals_its_default_is_kept_however_it_is_given(from_flags, tmp_path):
    file = tmp_path / "cell.toml"
    file.write_text("steps = 2e6\nenvironments = 1024\nturn_spread = 0\nsicgan.updates = 150")
    flags = "--steps=2000000 --a2c.environments 1024 --turn_spread 0 --sicgan.updates 150"
    built = s2r.Settings(
        steps=2_000_000,
        task=s2r.TaskSettings(turn_spread=0),
        a2c=s2r.A2CSettings(1024),
        sicgan=s2r.SicganSettings(updates=150),
    )
    ways = from_flags(*flags.split()), from_flags("--config", file), s2r.load_settings(file)
    for settings in (*ways, built, replace(built, seed=1)):
        alone, on_gpu = for_capture(settings, False, False), for_device(settings, "gpu")
        for each in (alone, on_gpu):
            assert (each.steps, each.a2c.environments) == (2_000_000, 1024)
            assert (each.task.turn_spread, each.sicgan.updates) == (0, 150)
        assert alone.a2c.optimizer == "adam" and alone.sicgan.paired_weight == 0
        assert on_gpu.tracking.drawn_environments == 1536


@pytest.mark.parametrize("preset", ["default", "camera-only"])
@pytest.mark.parametrize("knows_turn", [False, True])
def test_unpaired_photos_get_their_translator_under_the_users_changes(
    from_flags, preset, knows_turn
):
    settings = from_flags("--preset", preset, "--camera.no-estimate", "--sicgan.updates", 6000)
    assert settings.given == ("camera.estimate", "sicgan.updates")
    wanted = replace(s2r.preset("sicgan-small").sicgan, updates=6000)
    assert for_capture(settings, False, knows_turn).sicgan == wanted


def test_a_presets_values_are_defaults_and_its_own_translator_stays():
    assert for_capture(s2r.preset("uvcgan"), False, False).sicgan == s2r.preset("uvcgan").sicgan
    values = {"real_to_sim": True, "knock_degrees": 3.5, "imitation_weight": 1.0}
    settings = s2r.changed(s2r.preset("camera-only"), values)
    ranges = for_capture(settings, True, True).randomization
    assert (ranges.knock_degrees, ranges.knock_distance) == (3.5, 0)
    a2c = learning_from_reward(settings).a2c
    assert (a2c.imitation_weight, a2c.policy_weight) == (1, 1)


def test_a_policy_that_was_asked_for_is_not_swapped_for_the_other():
    with pytest.raises(s2r.Sim2RealError, match="only it has the setting image_size"):
        with_policy_chosen(s2r.Settings(policy="tracking", image_size=32))
