"""The `doctor` command: what works on this computer, and the fix for what does not."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.metadata import requires
from pathlib import Path

from sim2real_jax.runtime.subprocesses import python_command

TIMEOUT_S = 90
DEVICE = """
import jax
(jax.numpy.ones(2) + 1).block_until_ready()
device = jax.devices()[0]
print(f"{device.platform}: {device.device_kind}, with JAX {jax.__version__}")
"""
REALSENSES = """
import pyrealsense2 as rs
found = [each.get_info(rs.camera_info.name) for each in rs.context().query_devices()]
assert found, "none is plugged in"
print(", ".join(found))
"""
LIBRARIES = {
    "MuJoCo and MJX": "mujoco mujoco.mjx",
    "Flax, Optax and Orbax": "flax optax orbax.checkpoint",
    "ONNX export": "onnx jax2onnx",
    "ONNX Runtime and OpenCV": "onnxruntime cv2",
}
ROBOT_LIBRARIES = {"MuJoCo": "mujoco", "ONNX Runtime and OpenCV": "onnxruntime cv2"}
EXTRAS = {
    "ur": "rtde_control",
    "realsense": "pyrealsense2",
    "semantic": "huggingface_hub tokenizers",
}


@dataclass(frozen=True)
class Check:
    name: str
    works: bool
    needed: bool  # False if it matters only with some hardware or extra.
    found: str
    fix: str


def doctor() -> list[Check]:
    """Check the installation, in child processes, since a broken library may crash."""
    usb = "Plug one into a USB 3 port. On Linux, install libusb and Intel's udev rules."
    # The installation for the robot's computer leaves out JAX on purpose.
    trains = any(each.startswith("jax") for each in requires("sim2real-jax") or ())
    source, libraries = (".", LIBRARIES) if trains else ("./scripts/robot", ROBOT_LIBRARIES)
    reinstall = f"Run `pip install --force-reinstall {source}` in a fresh environment."
    programs = [("Device", DEVICE, True, reinstall)] if trains else []
    for name, modules in libraries.items():
        programs.append((name, _import_program(modules), True, reinstall))
    for name in EXTRAS if trains else ("ur", "realsense"):
        fix = f'Run `pip install "{source}[{name}]"`.'
        programs.append((f"Extra: {name}", _import_program(EXTRAS[name]), False, fix))
    programs.append(
        ("RealSense cameras", REALSENSES, False, f"{usb} They need the realsense extra.")
    )
    with ThreadPoolExecutor(2) as pool:
        needed = pool.submit(_run_together, [each for each in programs if each[2]])
        optional = pool.map(lambda each: _run_check(*each), [x for x in programs if not x[2]])
        first, *others = *needed.result(), *optional
    return [first, *(unused_gpu(first) if trains else ()), *others, *_webcams()]


def unused_gpu(device: Check) -> list[Check]:
    if device.found.startswith("gpu") or not (program := shutil.which("nvidia-smi")):
        return []
    works, (*_, found) = _output([program, "--query-gpu=name", "--format=csv,noheader"])
    fix = 'Run `pip install ".[cuda]"`.'
    for name in ("JAX_PLATFORMS", "CUDA_VISIBLE_DEVICES"):
        if name in os.environ:
            fix = f"Unset {name}. If that is not enough: {fix}"
    if not works:
        return [Check("GPU", False, False, found, "Reinstall NVIDIA's driver.")]
    return [Check("GPU", False, False, f"JAX is not using your {found}", fix)]


def _webcams() -> list[Check]:
    """List the webcams. Only Linux can do so without switching them on."""
    if sys.platform != "linux":
        return []
    found = sorted(Path("/dev").glob("video*"))
    usable = [str(each) for each in found if os.access(each, os.R_OK | os.W_OK)]
    trouble, fix = ("no permission", "Join the video group.") if found else ("none", "Plug one in.")
    return [Check("Webcams", bool(usable), False, ", ".join(usable) or trouble, fix)]


def _import_program(modules: str) -> str:
    return f"import {', '.join(modules.split())}; print('loads')"


def _run_together(programs: list[tuple[str, str, bool, str]]) -> list[Check]:
    """One process imports JAX once for all. Only a failure needs one for each, to name it."""
    works, lines = _output(python_command("\n".join(each[1] for each in programs)))
    if not works:
        return [_run_check(*each) for each in programs]
    found = zip(programs, lines[-len(programs) :], strict=True)
    return [Check(name, True, needed, line, fix) for (name, _, needed, fix), line in found]


def _run_check(name: str, program: str, needed: bool, fix: str) -> Check:
    works, (*_, found) = _output(python_command(program))
    return Check(name, works, needed, found.removeprefix("AssertionError: "), fix)


def _output(command: list[str]) -> tuple[bool, list[str]]:
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S)
    except subprocess.TimeoutExpired:
        return False, ["it hangs"]
    lines = (done.stderr or done.stdout if done.returncode else done.stdout).strip().splitlines()
    return not done.returncode, lines or ["it crashed"]
