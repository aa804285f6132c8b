import os
import shutil
from pathlib import Path

import jax
import pytest
from hypothesis import settings

import sim2real_jax as s2r
from sim2real_jax.runtime.cpu import tune_for_jax

tune_for_jax()
settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


COSTLY_FIXTURES = ("demo", "camera_only_demo", "tiny_run")  # The longest first.


def group_of(item):
    """One worker runs all the users of a costly fixture, and one all the other tests of a file."""
    return next((name for name in COSTLY_FIXTURES if name in item.fixturenames), item.path.stem)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The long groups start first, so that the short ones can even out the workers at the end."""
    items.sort(key=lambda item: [group_of(item) != name for name in COSTLY_FIXTURES])
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group_of(item)))
        if group_of(item) == "tiny_run":
            item.add_marker(pytest.mark.unoptimized)
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if item.get_closest_marker("one_arm") and parameters.get("mjcf") == "ur3e":
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """A hook and not a fixture, so that it also holds while the test's fixtures are made."""
    unoptimized = bool(item.get_closest_marker("unoptimized")) and "demo" not in item.fixturenames
    jax.config.update("jax_disable_most_optimizations", unoptimized)
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = str(int(unoptimized))  # For child processes.


@pytest.fixture(scope="session", autouse=True)
def compile_once(tmp_path_factory):
    """The workers and their child processes share one compile cache."""
    base = tmp_path_factory.getbasetemp()
    own = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "compiled"
    folder = os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(own))
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


@pytest.fixture(scope="session", params=["irb120", "ur3e"])
def mjcf(request):
    return s2r.built_in_models()[request.param]


@pytest.fixture(scope="session")
def arm(mjcf):
    from envs_mjx.robots.arm import load_arm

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
    short = s2r.load_settings(Path(__file__).with_name("short.toml"))
    return s2r.demo(tmp_path_factory.mktemp("demo"), episodes=10, settings=short)


@pytest.fixture(scope="session")
def camera_only_demo(tmp_path_factory):
    """For slow tests alone."""
    values = {"steps": 55_000, "sicgan.updates": 250, "evaluation_episodes": 80}
    values |= {"target_scale": (0.85, 1.15), "target_contrast": 0.5}
    short = s2r.changed(s2r.preset("camera-only"), values)
    return s2r.demo(tmp_path_factory.mktemp("camera-only"), episodes=20, settings=short)


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    settings = s2r.load_settings(Path(__file__).with_name("tiny.toml"))
    s2r.train(robot="irb120", out=(out := tmp_path_factory.mktemp("tiny")), settings=settings)
    return out
