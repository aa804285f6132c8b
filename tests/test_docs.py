"""The manual's links, commands and Python examples.

Examples are run with brief training, and with the demo's IRB120 and its fake controller in place of
any robot. `capture` and `run` are the demo's.
"""

import ast
import functools
import re
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest

import sim2real_jax as s2r
from sim2real_jax import cli, pipeline

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
BRIEF = "--steps 64 --a2c.environments 8 --evaluation-episodes 8 --horizon 12 --no-export"
QUICK_FIT = "--sicgan.updates 4 --no-check-translator"
FAKE = "--host 127.0.0.1 --camera practice --gripper modelled --speed 1 --yes"
PICKING = f"{FAKE} --gripper-driver output --release --allow-failed-policy"
# What each command gets besides its own flags. The last of a repeated flag counts.
ADDED = {
    "collect": f"--robot irb120 --photos 10 {FAKE}",
    "demo": f"{BRIEF} {QUICK_FIT} --horizon 30 --episodes 1 --out demo",
    "finetune": f"{FAKE} --steps 10 --evaluation-episodes 1",
    "fit": f"--robot irb120 {QUICK_FIT}",
    "locate": "--camera practice",
    "robustness": "--groups shape --episodes 2",
    "run": PICKING,
    "sweep": f"--robot irb120 {BRIEF} {QUICK_FIT} --seeds 1 --samples 2",
    "targets": "--camera practice",
    "train": BRIEF,
    "transfer": f"--robot irb120 {BRIEF} {QUICK_FIT}",
    "trials": f"{PICKING} --trials 1",
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    lines = (line for block in blocks(page, "(?:sh|console)") for line in block.splitlines())
    words = (shlex.split(line, comments=True) for line in lines)
    return [each[each.index("sim2real") + 1 :] for each in words if "sim2real" in each]


COMMANDS = list({shlex.join(each): each for page in PAGES for each in commands(page)}.values())


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_python_example_uses_public_names(page):
    for block in blocks(page, "python"):
        ast.parse(block)
        assert set(re.findall(r"s2r\.(\w+)", block)) <= set(s2r.__all__)


@pytest.mark.parametrize("words", COMMANDS, ids=shlex.join)
def test_every_commands_flags_are_accepted(words, monkeypatch):
    called, (command,) = [], (each for each in cli.COMMANDS if each.__name__ == words[0])
    stand_in = functools.wraps(command)(lambda *given, **named: called.append(words[0]))
    monkeypatch.setattr(cli, "COMMANDS", (stand_in,))
    monkeypatch.setattr("sim2real_jax.runs.lineage.student_settings", lambda _: s2r.Settings())
    cli.run_command(words)
    assert called == words[:1]


def start_fake(*words):
    command = [sys.executable, "-m", "sim2real_jax", "fake", *words]
    server = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    assert any("is ready" in line for line in server.stderr)
    return server


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The usual demo, which picks. The other tests' short one only reaches."""
    return s2r.demo(tmp_path_factory.mktemp("picking"), episodes=1)


@pytest.fixture
def cell_folder(demo, tmp_path, monkeypatch):
    for name, copy in (("capture", "capture"), ("run", "run"), ("run", "tuned")):
        shutil.copytree(demo.policy.parents[1] / name, tmp_path / copy)
    shutil.copytree(ROOT / "scripts" / "examples", tmp_path / "scripts" / "examples")
    (tmp_path / "targets.csv").write_text("x,y\n0.33,0.1\n")
    monkeypatch.chdir(tmp_path)
    connect = socket.create_connection

    def only_to_fakes(address, *others, **named):
        assert address[0] == "127.0.0.1"
        return connect(address, *others, **named)

    monkeypatch.setattr(socket, "create_connection", only_to_fakes)


@pytest.fixture
def fake_cell():
    """One for each test, since the manual's own fakes need its ports."""
    with start_fake("--robot", "irb120", "--task", "pick", "--target", "red-block") as server:
        yield
        server.terminate()


@pytest.mark.slow
@pytest.mark.parametrize("words", [each for each in COMMANDS if each[0] == "fake"], ids=shlex.join)
def test_a_fake_starts(words):
    with start_fake(*words[1:]) as server:
        server.terminate()


@pytest.mark.slow
@pytest.mark.parametrize("words", [each for each in COMMANDS if each[0] != "fake"], ids=shlex.join)
def test_a_command_runs(words, demo, cell_folder, fake_cell, request, capsys):
    words = [*words, *ADDED.get(words[0], "").split()]
    words += ["--host", "127.0.0.1"] * ("--host" in words)
    if "--out" in words and words[0] != "targets":
        words += ["--out", "out"]
    if words[0] == "finetune" or "--teacher" in words:
        teacher = words.index("--teacher") + 1 if "--teacher" in words else 1
        words[teacher] = str(request.getfixturevalue("tiny_run"))
    if words[0] == "targets":
        s2r.camera_driver("practice").expect("markers")
    try:
        cli.run_command(words)
    except SystemExit as stopped:
        assert stopped.code == 3  # The policy is too briefly trained to arrive every time.
    assert capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_a_pages_python_examples_run(page, demo, cell_folder, fake_cell, monkeypatch):
    robot, camera, gripper = s2r.robot_driver, s2r.camera_driver, s2r.gripper_driver
    safety = s2r.Safety(yes=True, speed=1, gripper="modelled", release=True)
    values = {"steps": 64, "environments": 8, "evaluation_episodes": 8, "sicgan.updates": 4}

    def transfer(capture, settings, **_):
        brief = s2r.changed(settings, values | {"check_translator": False})
        return pipeline.transfer(capture, robot="irb120", out="out", settings=brief)

    def confirmed(call):
        def with_gripper(policy, arm, camera, **named):
            fingers = gripper("output", arm, host="127.0.0.1", stroke=0.085)
            return call(policy, arm, camera, **named | {"safety": safety, "gripper": fingers})

        return with_gripper

    for name, value in {
        "robot_driver": lambda *_: robot("irb120", "127.0.0.1"),
        "camera_driver": lambda *_: camera("practice"),
        "gripper_driver": lambda *_, **__: None,
        "transfer": transfer,
        "reach": confirmed(s2r.reach),
        "session": confirmed(s2r.session),
    }.items():
        monkeypatch.setattr(s2r, name, value, raising=False)
    # There is no environment of a pick's run, so it gets the run that the page's `transfer` made.
    make_vec = gymnasium.make_vec
    monkeypatch.setattr(gymnasium, "make_vec", lambda *given, run: make_vec(*given, run="out"))
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)
    assert "s2r" in names
