"""Sweeps, against the same settings run alone."""

import csv
import json
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from runs import TINY, TINY_FILE, example, metrics, weights

import sim2real_jax as s2r
from sim2real_jax.cli import run_command
from sim2real_jax.runs import checkpoints
from sim2real_jax.runs.training_log import TrainingLog
from sim2real_jax.sweeps import slots, stages
from sim2real_jax.sweeps.stopping import is_poor
from train.rl.trainer import Trainer

RATES = {"learning_rate": [1e-3, 3e-3]}


def sweep(out, vary=RATES, **options):
    return s2r.sweep(vary, robot="irb120", out=out, settings=TINY, **{"seeds": 2} | options)


def table(file):
    return list(csv.DictReader(file.read_text().splitlines()))


@pytest.fixture(scope="module")
def swept(tiny_run, tmp_path_factory):
    """The example's folder, and the names of the programs that it compiled."""
    folder, compiled = tmp_path_factory.mktemp("sweep"), []

    def listen(event, _, fun_name="", **__):
        if event.endswith("backend_compile_duration"):
            compiled.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(listen)
    example("sweep", folder, TINY_FILE)
    jax.monitoring.unregister_event_duration_listener(listen)
    return folder, compiled


def test_a_trial_learns_as_it_would_alone(swept, tiny_run):
    alone = metrics(tiny_run)
    same, other_seed, slower = (
        metrics(swept[0] / "members" / name) for name in ("2-seed-0", "2-seed-1", "1-seed-0")
    )
    for name in alone.dtype.names:
        np.testing.assert_allclose(same[name][:2], alone[name][:2], rtol=2e-3, atol=1e-4)
    for other in (other_seed, slower):
        assert other["geometry_loss"][1] != pytest.approx(alone["geometry_loss"][1], rel=1e-2)


def test_all_trials_share_one_compile(swept):
    assert [swept[1].count(f"jit({name})") for name in ("_explore", "_improve")] == [1, 1]


def test_the_ranking_is_of_the_trials_means_and_the_best_is_exported(swept):
    ranking, trials = (table(swept[0] / f"{name}.csv") for name in ("ranking", "members"))
    for row in ranking:
        own = [each for each in trials if each["a2c.learning_rate"] == row["a2c.learning_rate"]]
        errors = [float(each["median_error_cm"]) for each in own]
        assert len(own) == 2 and float(row["median_error_cm"]) == pytest.approx(np.mean(errors))
    keys = [(-float(row["stopped_5cm"]), float(row["median_error_cm"])) for row in ranking]
    assert keys == sorted(keys) and (swept[0] / "curves.png").exists()
    best = swept[0] / ranking[0]["best_run"]
    recorded = json.loads((best / "evaluation.json").read_text())["median_error_cm"]
    again = s2r.evaluate(best / "policy.onnx", episodes=40).median_error_cm
    assert again == pytest.approx(recorded, abs=0.05)


@pytest.mark.slow
def test_one_trials_nan_spoils_no_other_and_an_interrupted_sweep_resumes(
    swept, tmp_path, monkeypatch
):
    step, note, steps = Trainer.step, TrainingLog.note, []

    def poisoned(trainer, training, done):
        steps.append(done.tolist())
        if len(steps) == 7:
            whole = jax.tree.map(np.array, training)
            jax.tree.leaves(whole.learner.agent)[0][0] = np.nan
            training = trainer.placed(whole)
        return step(trainer, training, done)

    def interrupted(log, *given):
        if len(steps) == 21:
            raise KeyboardInterrupt
        return note(log, *given)

    monkeypatch.setattr(Trainer, "step", poisoned)
    monkeypatch.setattr(TrainingLog, "note", interrupted)
    monkeypatch.setattr(checkpoints.Pace, "is_due", property(lambda _: len(steps) == 18))
    with pytest.raises(KeyboardInterrupt):
        sweep(tmp_path)
    with pytest.raises(s2r.Sim2RealError, match="begun with seeds 2, not 3"):
        sweep(tmp_path, seeds=3)
    ranking = sweep(tmp_path).ranking

    assert (steps[7], steps[21]) == ([7, 0], [18, 11])
    assert [(row.setting, row.ending) for row in ranking] == [(2, "finished"), (1, "diverged")]
    assert np.isfinite(weights(tmp_path / "members" / "1-seed-0")).all()
    for name in ("2-seed-0", "1-seed-1", "2-seed-1"):
        found, clean = (metrics(each / "members" / name) for each in (tmp_path, swept[0]))
        np.testing.assert_array_equal(found, clean)


@pytest.mark.slow
def test_a_poor_setting_stops_and_its_other_seeds_never_start(swept, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(slots, "is_poor", lambda one, steps, _: steps > 16 and one.setting == 1)
    where = ["--robot", "irb120", "--out", str(tmp_path), "--config", str(TINY_FILE)]
    run_command(["sweep", *where, "--vary", "noise=0.2,0.01", "--seeds", "2"])
    found = [(each["ending"], each["steps"]) for each in table(tmp_path / "members.csv")]
    assert found == [("stopped", "160"), ("finished", "640"), ("skipped", ""), ("finished", "640")]
    assert "noise=[0.2, 0.2] (stopped)" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("errors", "poor"),
    [([30, 5], True), ([9, 5], False), ([30], False), ([12, 5, 20, 30], False), ([5, 30], False)],
)
def test_poor_means_in_the_worse_half_and_twice_as_far_off_as_the_best(errors, poor):
    trials = [
        SimpleNamespace(
            setting=number,
            settings=TINY,
            progress=lambda error=error: (None, {160: {"median_error_cm": error}}),
        )
        for number, error in enumerate(errors)
    ]
    assert is_poor(trials[0], 160, trials) == poor


@pytest.mark.slow
def test_other_shapes_make_other_groups_and_a_capture_is_shared(clean_capture, tmp_path):
    settings = s2r.changed(TINY, {"sicgan.updates": 100, "check_translator": False})
    vary, where = {"memory_width": [8, 16]}, {"out": tmp_path, "capture": clean_capture}
    s2r.sweep(vary, robot="irb120", **where, settings=settings, seeds=2, at_once=2)
    trial = (tmp_path / "members" / "2-seed-1").rename(tmp_path / "moved")
    assert len(s2r.Policy(s2r.export(trial)).blank_memory) == 2 * 16


def test_a_varied_preset_keeps_what_the_user_gave():
    given = s2r.changed(s2r.Settings(), {"steps": 640, "sicgan.updates": 4})
    found = stages.applied(given, {"preset": "cyclegan-small", "translate": False})
    assert (found.steps, found.sicgan.updates, found.translate) == (640, 4, False)
    assert found.sicgan.generator.family == "cyclegan" and not found.tracks


@pytest.mark.slow
@pytest.mark.unoptimized
def test_an_ablation_fits_each_translator_once(clean_capture, tmp_path, capsys):
    settings = s2r.changed(TINY, {"sicgan.updates": 4, "check_translator": False, "steps": 64})
    vary = {"translate": [True, False], "distil.frames": [100, 200]}
    how = {"robot": "irb120", "out": tmp_path, "capture": clean_capture, "settings": settings}
    ranking = s2r.sweep(vary, **how, seeds=1).ranking
    assert capsys.readouterr().err.count("Fitting the translator...") == 1
    assert [s2r.settings_of(row.best_run).translate for row in ranking] == [
        row.values["translate"] for row in ranking
    ]
    assert len(ranking) == 4 and s2r.sweep(vary, **how, seeds=1).ranking == ranking
