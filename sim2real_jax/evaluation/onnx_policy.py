"""A policy file in simulation: its training world, kept in its metadata, and an actor for it."""

import base64
import json
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from deploy.errors import Fields, Sim2RealError, reading
from deploy.policy_file import Policy
from deploy.settings_fields import OMIT_IF_NONE
from deploy.vision.empty_cell import EmptyCell
from envs_mjx.env import World
from envs_mjx.rendering.scene import Scene, simulated_scene
from envs_mjx.robots.arm import load_arm
from envs_mjx.tasks.types import Action, Observation
from nets.gan.generator import Generator
from nets.settings import GeneratorSettings
from sim2real_jax.config.checks import check_range
from sim2real_jax.config.schema import Settings, without_own_code
from sim2real_jax.runs.folder import RunFolder
from sim2real_jax.runs.json_file import decode, encode
from sim2real_jax.runs.tracking_world import tracking_world
from sim2real_jax.runs.world import (
    abstract_generator,
    as_pinhole,
    build_world,
    generator_sizes,
    run_generator,
    translator_name,
    with_light,
)
from sim2real_jax.runtime.cpu import tune_for_jax
from sim2real_jax.stages.empty_cell import load_empty_cell

METADATA_KEY = "sim2real_world"
MOST_WEIGHTS = 250_000  # A larger generator stays in the run folder alone.


@dataclass(frozen=True)
class PackedGenerator:
    sizes: GeneratorSettings
    side: int
    weights: str  # Base64 of little-endian float32 values, in the order of the pytree's leaves.

    def unpack(self) -> tuple[Generator, int]:
        check_range("image_size", self.side)
        shapes, structure = jax.tree.flatten(abstract_generator(self.sizes, self.side))
        weights = np.frombuffer(base64.b64decode(self.weights), "<f4")
        parts = np.split(weights, np.cumsum([leaf.size for leaf in shapes])[:-1])
        arrays = [part.reshape(leaf.shape) for part, leaf in zip(parts, shapes, strict=True)]
        return jax.tree.unflatten(structure, arrays), self.side


@dataclass
class WorldRecord:
    settings: Settings
    light: list[float]
    shadow: float
    empty_cell: str | None = field(default=None, metadata=OMIT_IF_NONE)  # Base64 of a PNG.
    generator: PackedGenerator | None = field(default=None, metadata=OMIT_IF_NONE)


def world_metadata(run: RunFolder, settings: Settings, scene: Scene) -> dict[str, str]:
    """Return the metadata from which `open_policy_file` rebuilds the training world."""
    record = WorldRecord(settings, scene.light.tolist(), float(scene.shadow))
    if settings.tracks and run.capture_digest is not None:
        record.empty_cell = base64.b64encode(load_empty_cell(run).png).decode()
    if name := translator_name(run, settings):
        generator, _ = run_generator(run, name)
        weights = np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(generator)])
        if len(weights) > MOST_WEIGHTS:
            return {}
        packed = base64.b64encode(weights.astype("<f4").tobytes()).decode()
        record.generator = PackedGenerator(*generator_sizes(run, name), packed)
    return {METADATA_KEY: json.dumps(encode(record))}


@dataclass(frozen=True)
class OnnxActor:
    policy: Policy

    def first_memory(self, kind: np.ndarray) -> np.ndarray:
        policy, names = self.policy, self.policy.info.objects
        return np.stack(
            [policy.memory_for(names[n]) if names else policy.blank_memory for n in kind]
        )

    @property
    def tells_arrival(self) -> bool:
        return self.policy.tells_arrival

    def act(
        self, seen: Observation, memory: Array, action_bins: Array
    ) -> tuple[Action, np.ndarray]:
        policy, intrinsics = self.policy, self.policy.info.camera.intrinsics
        raw = np.stack(
            [intrinsics.bent(image, policy.image_size) for image in np.asarray(seen.image)]
        )
        out: dict[str, Any] = policy.run(raw, *jax.device_get((memory, seen.joints, seen.opening)))
        move = out["joint_delta"] / np.array(policy.info.largest_step, np.float32)
        said = {each.name: out[each.name] for each in fields(Action) if each.name in out}
        return Action(move, **said), out["next_memory"]


def open_policy_file(file: Path) -> tuple[World, OnnxActor, Settings]:
    tune_for_jax()
    policy = Policy(file)
    if METADATA_KEY not in policy.metadata:
        raise Sim2RealError(f"{file} does not record how its cell looks. Give its run folder.")
    with reading(file, "Export it again, or give its run folder."):
        info, arm = policy.info, load_arm(policy.info.mjcf)
        record = decode(WorldRecord, json.loads(policy.metadata[METADATA_KEY], object_hook=Fields))
        settings = without_own_code(record.settings)
        settings.check()

        def scene(size: int) -> Scene:
            camera, published = as_pinhole(info.camera, size), info.view_reference is None
            unlit = simulated_scene(arm, camera, shadows=settings.shadows, published=published)
            return with_light(unlit, record.light, record.shadow)

        translator = record.generator.unpack() if record.generator else None
        if isinstance(policy.image_size, int):
            world = build_world(settings, scene, policy.image_size, translator)
        else:
            cell = EmptyCell.decoded(record.empty_cell) if record.empty_cell else None
            square = scene(settings.image_size)
            world = tracking_world(settings, square, info.camera, cell, translator)
    return world, OnnxActor(policy), settings
