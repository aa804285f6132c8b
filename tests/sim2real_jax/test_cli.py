import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import jax
import numpy as np
import psutil
import pytest
from runs import write_record

import sim2real_jax as s2r
from sim2real_jax.cli import COMMANDS, run_command
from sim2real_jax.config.serialization import from_json
from sim2real_jax.runs.folder import RunFolder
from sim2real_jax.runtime.progress import say, stage


def refusal(*arguments):
    with pytest.raises(SystemExit) as stopped:
        run_command([str(argument) for argument in arguments])
    assert stopped.value.code.startswith("error: ")
    return stopped.value.code


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def python(*arguments, cwd=None):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("missing", "message"),
    [(name, f"{name} is missing") for name in ("camera.json", "markers.csv", "0007.jpg")],
)
def test_a_broken_capture_is_reported_before_anything_is_written(
    capture, tmp_path, missing, message
):
    next(capture.rglob(missing)).unlink()
    assert message in refusal("transfer", capture, "--robot", "irb120", "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--robot", "kuka"], "Choose irb120, tiago, ur3e, ur5e, or give"),
        (["--robot", "irb120", "--capture", "nowhere"], "no capture folder at nowhere"),
        (["--robot", "irb120", "--steps", "0"], "steps is 0"),
        (["--robot", "irb120", "--goal-height", "13"], "goal_height is 13"),
        (["--robot", "irb120", "--goal-height", "nan"], "goal_height is nan"),
        (["--robot", "irb120", "--target-size", "0.12"], "Give --goal-height 0.21"),
        (["--robot", "irb120", "--preset", "camera-only", "--target-size", "0.12"], "least 0.15"),
        (["--robot", "irb120", "--image-size", "50"], "multiple of 4"),
        (["--robot", "irb120", "--target-colour", "bleu"], "has 'bleu'"),
        (["--robot", "irb120", "--randomization.noise", "20", "100"], "from 0 to 1"),
        (["--robot", "irb120", "--randomization.exposure", "1", "0.5"], "the least, then"),
        (["--robot", "irb120", "--goal-rewards", "90", "70"], "one fewer"),
        (["--robot", "irb120", "--real-to-sim"], "Give --capture"),
        (["--robot", "irb120", "--camera.distance", "2000"], "camera.distance is 2000"),
        (["--robot", "irb120", "--preset", "uvcgan", "--sicgan.image-size", "72"], "of 16"),
        (["--robot", "irb120", "--preset", "uvcgan", "--sicgan.generator.heads", "5"], "divide"),
    ],
)
def test_bad_flags_are_named(tmp_path, flags, message):
    assert message in refusal("train", "--out", tmp_path / "run", *flags)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("flags", "reason"),
    [(["--control", "torque"], "Torque"), (["--preset", "m6"], "true distance")],
)
def test_a_task_that_no_real_arm_can_follow_gets_no_policy_file(capture, tmp_path, flags, reason):
    assert reason in refusal(
        "transfer", capture, "--robot", "irb120", "--out", tmp_path / "a", *flags
    )
    assert not (tmp_path / "a").exists()
    task = s2r.preset("m6").task if "m6" in flags else s2r.TaskSettings(control="torque")
    run = RunFolder(tmp_path / "run", "irb120", "", None)
    run.write_identity()
    write_record(run, "agent", {"settings": asdict(s2r.Settings(task=task))})
    assert reason in refusal("export", run.path) and not run.policy.exists()


def test_a_capture_of_another_robot_is_refused(capture, tmp_path):
    assert "Check --robot" in refusal(
        "transfer", capture, "--robot", "ur3e", "--out", tmp_path / "run"
    )


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert "not empty" in refusal("train", "--robot", "ur3e", "--out", tmp_path)
    assert "not empty" in refusal("demo", "--out", tmp_path)
    assert "run.json is missing" in refusal("evaluate", tmp_path)
    assert contents(tmp_path) == {tmp_path / "notes.txt": b"mine"}


def test_a_run_is_never_overwritten(demo, capture):
    run = demo.policy.parent
    before, own_capture = contents(run), run.parent / "capture"
    where = ("--robot", "irb120", "--out", run)
    assert "steps 900000, not 2000000" in refusal(
        "transfer", own_capture, *where, "--sicgan.updates", 250
    )
    assert "sicgan.updates 250, not 150" in refusal("fit", own_capture, *where)
    assert "another capture" in refusal("calibrate", capture, *where)
    assert "exists" in refusal("export", run)
    run_command(["fit", str(own_capture), *map(str, where), "--sicgan.updates", "250"])
    assert contents(run) == before


def test_a_moved_run_evaluates_as_it_did_when_trained(demo, tmp_path, capsys):
    run = shutil.copytree(demo.policy.parent, tmp_path / "moved")
    run_command(["evaluate", str(run), "--episodes", "40"])
    assert json.loads(capsys.readouterr().out) == json.loads((run / "evaluation.json").read_text())

    shutil.rmtree(run / "agent" / "d")
    (run / "agent" / "manifest.ocdbt").unlink()
    assert "Restore this checkpoint" in refusal("evaluate", run)
    (run / "run.json").write_text('{"format_version": 3}')
    assert "format version 3" in refusal("evaluate", run)


@pytest.mark.slow
def test_exporting_again_gives_the_same_policy_and_leaves_our_jax_unpatched(demo, tmp_path):
    run_command(["export", str(demo.policy.parent), "--out", str(tmp_path / "again.onnx")])
    first, again = s2r.Policy(demo.policy), s2r.Policy(tmp_path / "again.onnx")
    cell = s2r.PracticeCell("irb120", zoom=2)
    cell.start_episode()
    frame = cell.read()
    one, other = (each.act(frame, each.blank_memory, cell.joints()) for each in (first, again))
    assert one.target_seen and np.array_equal(one.memory, other.memory)
    assert "jax2onnx" not in sys.modules


def test_settings_survive_json():
    task = s2r.TaskSettings(action_levels=(-1.0, 0.0, 1.0))
    settings = s2r.Settings(
        task=task, sicgan=s2r.SicganSettings(s2r.GeneratorSettings(widths=(8, 16)))
    )
    assert from_json(s2r.Settings, json.loads(json.dumps(asdict(settings)))) == settings


def help_entries(capsys, monkeypatch, *arguments):
    """Return each argument's help text by its name, as the command prints it."""
    monkeypatch.setenv("COLUMNS", "120")  # Any wider, and there would be two columns.
    with pytest.raises(SystemExit) as stopped:
        run_command(list(arguments))
    printed = capsys.readouterr().out
    assert stopped.value.code == 0 and "noqa" not in printed
    entries = re.findall(
        r"^[│ ] (--\S+?|[A-Z|]{3,})(?=[, ])(.*?)\((?:def|req|rep)", printed, re.S | re.M
    )
    return {name: " ".join(re.split(r"[\s│]{2,}", text)[1:]).strip() for name, text in entries}


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.__name__)
def test_every_argument_has_help_that_stands_alone(command, capsys, monkeypatch):
    entries = help_entries(capsys, monkeypatch, command.__name__, "--help-all")
    assert len(entries) >= command.__code__.co_argcount
    for name, text in entries.items():
        assert len(text.split()) >= 3 and text.endswith("."), name
        assert not text.startswith(("Its ", "Their ", "The same", "And ")), name


def test_the_short_help_shows_a_dozen_flags_as_the_full_help_does(capsys, monkeypatch):
    short, full = (
        help_entries(capsys, monkeypatch, "transfer", flag) for flag in ("--help", "--help-all")
    )
    assert {"--robot", "--steps", "--target-colour"} <= short.keys() and len(short) <= 13
    assert short.items() <= full.items() and "--a2c.discount" in full


def test_the_version_is_the_packages(capsys):
    run_command(["--version"])
    declared = (Path(__file__).parents[2] / "pyproject.toml").read_text()
    assert f'version = "{capsys.readouterr().out.split()[1]}"' in declared


@pytest.mark.parametrize(
    ("line", "function"),
    [
        ("speed", "measure_speed"),
        ("bench", "measure_speed"),
        ("robustness run --groups cell", "bench"),
        ("evaluate run --bench --groups cell", "bench"),
        ("evaluate run", "evaluate"),
    ],
)
def test_speed_and_robustness_keep_their_released_spellings(monkeypatch, line, function):
    def called(*_, **named):
        raise s2r.Sim2RealError(f"{function} was called")

    monkeypatch.setitem(vars(s2r), function, called)
    assert refusal(*line.split()) == f"error: {function} was called"


def test_a_stage_says_that_it_is_compiling_only_when_it_is(capsys):
    double = jax.jit(lambda x: 2 * x)
    for notices in (1, 0):
        with stage("Doubling"):
            double(1.0)
        assert capsys.readouterr().err.count("compiling") == notices


def test_every_public_name_loads():
    assert all(getattr(s2r, name).__name__ == name for name in s2r.__all__)


def test_calibrating_and_running_a_policy_never_start_jax(capture, tmp_path):
    program = (
        "import sys, sim2real_jax as s, sim2real_jax.cli; s.reach, s.collect, s.run_trials;"
        "s.calibrate(sys.argv[1], robot='irb120', out=sys.argv[2]); print('jax' in sys.modules)"
    )
    assert python("-c", program, capture, tmp_path / "run").stdout == "False\n"


def test_a_users_train_py_leaves_the_command_working(capture, tmp_path):
    (tmp_path / "train.py").write_text("import sim2real_jax\nsim2real_jax.Settings")
    command = ("-m", "sim2real_jax", "calibrate", capture, "--robot", "irb120", "--out", "run")
    assert json.loads(python(*command, cwd=tmp_path).stdout)["markers"] == [0, 1, 2, 3, 4]


def test_a_files_name_sends_no_codes_to_the_terminal(tmp_path, capsys, monkeypatch):
    name, shown = "a\x1b[2J\x9b\r\u202eé", r"a\x1b[2J\x9b\r\u202eé"
    assert shown in refusal("evaluate", tmp_path / name)
    with pytest.raises(s2r.Sim2RealError, match=re.escape(shown)):
        s2r.Policy(name)
    monkeypatch.setattr(s2r, "export", lambda run, out: say(f"From {run}") or run, raising=False)
    run_command(["export", name])
    assert capsys.readouterr() == (f"Policy: {shown}\n", f"From {shown}\n")
    with pytest.raises(SystemExit):
        run_command(["export", "run", f"--{name}\x1b]0;title\x07"])
    assert "title" in (said := "".join(capsys.readouterr())) and "\x1b" not in said


def test_the_exports_child_ends_when_its_parent_is_killed(tmp_path):
    program = """
import pathlib, time, psutil
from sim2real_jax.stages import export as stage
stage.PROGRAM = "import time; time.sleep(60)"
with stage.exporting(pathlib.Path(), None) as begin:
    begin()
    print(psutil.Process().children()[0].pid, flush=True)
    time.sleep(60)
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    with suppress(psutil.NoSuchProcess):
        for _ in range(200):
            if child.status() == psutil.STATUS_ZOMBIE:
                return
            time.sleep(0.1)
        child.kill()
        pytest.fail("The child outlived its parent.")


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_the_progress_bar_is_still_drawn_in_a_terminal():
    program = """
from sim2real_jax.cli.streams import printable_output
from sim2real_jax.runtime.progress import stage
with printable_output(), stage("Counting", 2) as advance:
    advance(1, ""), advance(2, "")
"""
    screen, terminal = os.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "80"}
    subprocess.run([sys.executable, "-c", program], stderr=terminal, env=environment, check=True)
    os.close(terminal)
    with os.fdopen(screen, "rb", 0) as shown:
        text = shown.read(4096)
    assert b"100%, 0:00 left" in text and rb"\x1b" not in text
