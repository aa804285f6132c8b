import shutil
from pathlib import Path

import pytest
from hypothesis import settings

import sim2real_jax as s2r
from train.devices import use_every_core

use_every_core()
settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", params=sorted(s2r.built_in_models()))
def mjcf(request):
    return s2r.built_in_models()[request.param]


@pytest.fixture(scope="session")
def arm(mjcf):
    from envs_mjx.arm import load_arm

    return load_arm(mjcf)


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the shared data folder beside the checkout")
    return folder


@pytest.fixture(scope="session")
def cell():
    return s2r.PracticeCell("irb120")


@pytest.fixture(scope="session")
def clean_capture(cell, tmp_path_factory):
    return cell.photograph(tmp_path_factory.mktemp("capture"), photos=24)


@pytest.fixture
def capture(clean_capture, tmp_path):
    """A copy that a test may damage."""
    return shutil.copytree(clean_capture, tmp_path / "capture")


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """One short run of the whole chain, shared by every test that needs a trained policy."""
    short = s2r.Settings(
        steps=110_000, sicgan=s2r.SicganSettings(updates=250), evaluation_episodes=80
    )
    return s2r.demo(tmp_path_factory.mktemp("demo"), episodes=20, settings=short)
