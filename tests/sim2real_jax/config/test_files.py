"""Settings by name: from TOML files, and as a sweep varies them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import sim2real_jax as s2r
from sim2real_jax.cli import run_command
from sim2real_jax.config.files import hints
from sim2real_jax.config.serialization import flatten, to_json
from sim2real_jax.sweeps.ranking import interval
from sim2real_jax.sweeps.search import candidates, checked, parse

CLEAN = 'steps = 100_000\n[task]\ngoal_height = 0.2\n[randomization]\ntarget_colours = ["blue"]\n'
WANTED = s2r.Settings(
    steps=100_000,
    task=s2r.TaskSettings(goal_height=0.2),
    randomization=s2r.Randomization(target_colours=("blue",)),
)


@pytest.fixture
def file(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "cell.toml").write_bytes(text.encode(encoding))
        return tmp_path / "cell.toml"

    return write


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff# Cell 2\n\n" + CLEAN.replace("\n", "\r\n"),
        "Steps = 1e5\ngoal-height = 0.2\ntarget-colour = 'blue'",
    ],
)
def test_a_file_as_people_write_it_gives_the_same_settings(file, text):
    settings = s2r.load_settings(file(text))
    assert settings == WANTED and isinstance(settings.steps, int)


def test_every_setting_can_be_given_by_its_name():
    published = s2r.preset("paper")
    assert s2r.changed(s2r.Settings(), dict(flatten(to_json(published)))) == published


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[a2c]\nlerning_rate = 1e-3", "Did you mean a2c.learning_rate?"),
        ("[agent]\ndiscount = 0.5", "Did you mean a2c.discount?"),
        ("", "no settings"),
        ("stpes = 5", "Did you mean steps?"),
        ("learning_rate = 1e-3", "could be a2c.learning_rate or sicgan.learning_rate"),
        ("steps = 'many'", "steps is 'many'. Give a whole number"),
        ("steps = 2.5", "a whole number"),
        ("steps = inf", "a whole number"),
        ("shadows = 1", "true or false"),
        ("control = 'force'", "one of position, servo, torque"),
        ("exposure = [1, 2, 3]", "a list of 2 numbers"),
        ("goal_height = 0,2", "line 1"),
        ("goal_height = 0.2\n[task]\ngoal_height = 0.1", "given twice"),
        ("preset = 'papr'", "Choose default, camera-only"),
    ],
)
def test_a_mistake_is_named_with_its_file(file, text, message):
    with pytest.raises(s2r.Sim2RealError, match=r"cell\.toml") as error:
        s2r.load_settings(file(text))
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("name", "allowed", "refused"),
    [
        ("a2c.discount", 1, 1.01),
        ("agent.head_width", 0, -1),
        ("student.head_width", 1, 0),
        ("pretraining.updates", 0, -1),
        ("sicgan.updates", 1, 0),
        ("sicgan.image_size", 32, 28),
        ("betas", [0, 0.9], [0, 1]),
        ("table_height", -1.5, float("nan")),
    ],
)
def test_each_field_has_its_own_bounds(name, allowed, refused):
    s2r.changed(s2r.Settings(), {name: allowed}).check()
    with pytest.raises(s2r.Sim2RealError, match=f"{name} is .* Give it from"):
        s2r.changed(s2r.Settings(), {name: refused}).check()


def test_a_file_cannot_name_code_to_run(file):
    with pytest.raises(s2r.Sim2RealError, match="Give a function"):
        s2r.load_settings(file("reward = 'os.system'")).check()


@given(st.sampled_from([name for name in hints() if len(name.rpartition(".")[2]) > 6]), st.data())
def test_a_dropped_letter_suggests_the_setting_that_was_meant(name, data):
    place = data.draw(st.integers(name.rfind(".") + 1, len(name) - 2))
    with pytest.raises(s2r.Sim2RealError) as error:
        s2r.changed(s2r.Settings(), {name[:place] + name[place + 1 :]: 1})
    assert f"Did you mean {name}?" in str(error.value)


def test_flags_override_the_file_which_overrides_its_preset(file, monkeypatch):
    given = {}
    monkeypatch.setattr(s2r, "fit", lambda *_, **named: given.update(named), raising=False)
    config = str(file("preset = 'm3'\nsteps = 7\nseed = 8"))
    run_command(["fit", "c", "--robot", "ur3e", "--out", "r", "--config", config, "--seed", "9"])
    assert given["settings"] == s2r.changed(s2r.preset("m3"), {"steps": 7, "seed": 9})


def test_a_grid_has_every_combination():
    texts = ["learning-rate=1e-3,.003", "noise=0.1,[0, 0.2]", "control=Servo", "shadows=False"]
    tried = candidates(checked(parse(texts)), samples=0, seeds=1, seed=0)
    assert [tuple(each.values()) for each in tried] == [
        (rate, noise, "servo", False) for rate in (1e-3, 3e-3) for noise in ((0.1, 0.1), (0, 0.2))
    ]


def test_draws_are_seeded_and_wide_ranges_are_logarithmic():
    options = checked(parse(["learning_rate=1e-5..1e-1", "discount=0.5..0.9", "horizon=10..50"]))
    tried = candidates(options, samples=400, seeds=1, seed=0)
    rates, discounts, horizons = zip(*(each.values() for each in tried), strict=True)
    assert stats.kstest(np.log10(rates), stats.uniform(-5, 4).cdf).pvalue > 0.01
    assert stats.kstest(discounts, stats.uniform(0.5, 0.4).cdf).pvalue > 0.01
    assert set(horizons) == set(range(10, 51))
    assert tried == candidates(options, 400, 1, 0) != candidates(options, 400, 1, 1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--vary", "entrpy_weight=1,2"], "Did you mean a2c.entropy_weight?"),
        (["--vary", "discount"], "NAME=A,B"),
        (["--vary", "discount=0.5,2"], "discount is 2"),
        (["--vary", "discount=0.5..0.9"], "needs --samples"),
        (["--vary", "discount=0.9..0.5", "--samples", "2"], "from a lower number"),
        (["--vary", "discount=0.5,0.5"], "each once"),
        (["--vary", "preset=m1,m9"], "no preset 'm9'"),
        (["--vary", "policy=tracking,camera-only"], "A preset chooses"),
        (["--vary", "sicgan.updates=5,0"], "updates is 0"),
        (["--vary", "seed=1,2"], "Give --seeds"),
        (["--vary", "discount=0.5,0.6", "--seeds", "501"], "at most 1,000"),
        (["--seeds", "0"], "seeds is 0"),
    ],
)
def test_a_bad_sweep_is_refused_before_anything_is_written(tmp_path, flags, message):
    with pytest.raises(SystemExit) as stopped:
        run_command(["sweep", "--robot", "ur3e", "--out", str(tmp_path / "sweep"), *flags])
    assert message in stopped.value.code and not (tmp_path / "sweep").exists()


def test_the_interval_is_students_over_seeds_or_wilsons_over_episodes():
    fractions = [0.5, 0.56, 0.61, 0.52]
    expected = stats.ttest_1samp(fractions, 0).confidence_interval(0.95)
    assert interval(fractions, 4000) == pytest.approx(tuple(expected), abs=1e-4)
    assert interval([0.5], 1000) == (None, None)
    wilson = stats.binomtest(0, 80).proportion_ci(method="wilson")
    assert interval([0.0, 0.0], 80) == pytest.approx((0, wilson.high), abs=1e-4)
