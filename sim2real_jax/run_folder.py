"""The run folder. Each stage writes its JSON record last, so a record means a finished stage."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from deploy.errors import Sim2RealError, check_format, reading
from sim2real_jax.settings import Settings, from_json

FORMAT_VERSION = 1


@dataclass(frozen=True)
class RunFolder:
    path: Path
    robot: str
    mjcf: str
    capture_digest: str | None

    @classmethod
    def open(cls, path: Path) -> "RunFolder":
        file = path / "run.json"
        with reading(file, "Give a folder that `sim2real transfer` or `sim2real train` wrote."):
            values = json.loads(file.read_bytes())
            check_format(file, values["format_version"], FORMAT_VERSION)
            return cls(path, values["robot"], values["mjcf"], values["capture_digest"])

    def refuse_others(self) -> None:
        """The folder must be new, empty, or this same run."""
        if not self.has("run"):
            refuse_if_used(self.path)
        elif (found := RunFolder.open(self.path)) != self:
            other = "capture" if found.mjcf == self.mjcf else f"robot model ({found.robot})"
            raise Sim2RealError(f"{self.path} holds a run of another {other}. Choose a new --out.")

    def claim(self) -> None:
        self.refuse_others()
        identity = {"robot": self.robot, "capture_digest": self.capture_digest, "mjcf": self.mjcf}
        versions = {"format_version": FORMAT_VERSION, "written_by": version("sim2real-jax")}
        self.write("run", versions | identity)

    @property
    def policy(self) -> Path:
        return self.path / "policy.onnx"

    def has(self, stage: str) -> bool:
        return (self.path / f"{stage}.json").exists()

    @contextmanager
    def record(self, stage: str) -> Iterator[dict[str, Any]]:
        """The stage's record. A value that it turns out to lack is reported against the file."""
        file = self.path / f"{stage}.json"
        with reading(file, "Run `sim2real transfer` or `sim2real train` to make a whole run."):
            yield json.loads(file.read_bytes())

    def settings(self, stage: str) -> Settings:
        """Those that the stage was run with."""
        with self.record(stage) as record:
            return from_json(Settings, record["settings"])

    def write(self, stage: str, record: dict[str, Any]) -> None:
        write_whole(self.path / f"{stage}.json", json.dumps(record, indent=2).encode())


def refuse_if_used(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise Sim2RealError(f"{path} exists and is not empty. Choose a new --out.")


def write_whole(file: Path, content: bytes) -> None:
    """Readers see the whole file or none of it."""
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_name(f".{file.name}.partial")
    partial.write_bytes(content)
    partial.replace(file)
