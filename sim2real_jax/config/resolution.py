"""Which kind of policy a run trains, and the learner's defaults that suit it and the device."""

from dataclasses import replace
from typing import Any

import mujoco

from deploy.errors import Sim2RealError
from envs_mjx.robots.workspace import numeric
from envs_mjx.settings import USUAL_RED
from sim2real_jax.config.files import changed
from sim2real_jax.config.given import filled
from sim2real_jax.config.presets import CAMERA_ONLY, preset
from sim2real_jax.config.schema import Settings
from sim2real_jax.config.serialization import flatten, to_json
from sim2real_jax.runtime.progress import say

DEFAULTS = Settings()
# The tracking policy would have to ignore these, so changing one chooses the camera-only policy.
CAMERA_ONLY_SETTINGS = (
    *("image_size", "real_to_sim", "inherit", "agent.", "student.", "knowledge."),
    *(f"task.{name}" for name in ("control", "turn_spread", "hold_steps", "settle_steps")),
    *(f"task.{name}" for name in ("action_levels", "near_", "likeliest_level", "success_")),
    *(f"task.{name}" for name in ("goal_rewards", "goal_deadlines", "distance_cost", "angle_cost")),
    *(f"a2c.{name}" for name in ("restyle", "updates_a_rollout", "replay_steps", "newest_share")),
    *(f"a2c.{name}_weight" for name in ("imitation", "geometry", "arrival", "landmark")),
    *(f"randomization.{name}" for name in ("ground_", "sky_", "background_", "camera_", "delay_")),
)
ACCELERATOR_ENVIRONMENTS, ACCELERATOR_RENDERED = 2048, 1536
PICKING = {"horizon": 100, "steps": 2_600_000, "evaluation_interval": 2_600_000}
UNKNOWN_TURN_DEGREES = 20.0
GOAL_OVER_TARGET = 0.035  # Metres over the largest that randomization makes it.
FIXED_CELL: dict[str, Any] = {
    "target_colours": (USUAL_RED,),
    "target_tint": 0.12,
    "target_scale": (0.85, 1.15),
    "exposure": (0.94, 1.06),
    "white_balance": 0.04,
    **dict.fromkeys(["knock_degrees", "knock_distance", "distractors"], 0.0),
    **dict.fromkeys(["light_turn", "uneven_light", "blur"], 0.0),
}


def with_policy_chosen(settings: Settings, *others: Settings) -> Settings:
    """Switch to the camera-only policy if a setting needs it, here or in a sweep's `others`."""
    if settings.task.traits.grasp_poses:
        return camera_only(settings, "only it has the grasp task")
    usual = dict(flatten(to_json(DEFAULTS)))
    for each in (settings, *others):
        for name, value in flatten(to_json(each)):
            if name.startswith(CAMERA_ONLY_SETTINGS) and value != usual[name]:
                return camera_only(settings, f"only it has the setting {name}")
    return settings


def camera_only(settings: Settings, reason: str | None = None) -> Settings:
    """Switch to the camera-only policy, with its preset's values for all that was not given."""
    if not settings.tracks:
        return settings
    if settings.task.traits.picks:
        cause = reason or "only it can have a teacher"
        raise Sim2RealError(f"This needs the camera-only policy, which cannot pick: {cause}.")
    if "policy" in settings.given:
        cause = reason or "only it can have a teacher"
        raise Sim2RealError(f"This needs the camera-only policy: {cause}. Leave out `policy`.")
    if reason:
        say(f"Training the camera-only policy: {reason}.")
    return replace(filled(settings, DEFAULTS, CAMERA_ONLY), policy="camera-only")


def for_arm(settings: Settings, mjcf: str) -> Settings:
    """A small arm has a smaller target, and a goal that is lower to match."""
    (size,), task = numeric(mujoco.MjModel.from_xml_string(mjcf), "target_size", [0]), settings.task
    if not size or task.traits.grasp_poses or not task.avoids_target:
        return settings
    settings = with_defaults(settings, {"target_size": float(size)})
    largest = settings.task.target_size * DEFAULTS.randomization.target_scale[1]
    height = min(round(largest + GOAL_OVER_TARGET, 3), DEFAULTS.task.goal_height)
    return with_defaults(settings, {"goal_height": height})


def for_task(settings: Settings) -> Settings:
    """A pick takes more steps, and has more to learn."""
    return with_defaults(settings, PICKING) if settings.task.traits.picks else settings


def for_device(settings: Settings, backend: str) -> Settings:
    """On an accelerator, run and render more environments for the same number of updates."""
    if backend == "cpu" or not settings.tracks:
        return settings
    more = {"environments": ACCELERATOR_ENVIRONMENTS, "drawn_environments": ACCELERATOR_RENDERED}
    wider = with_defaults(settings, more)
    factor = wider.a2c.environments // settings.a2c.environments
    lengths = {"steps", "evaluation_interval"} - {*settings.given}
    usual = for_task(replace(DEFAULTS, task=settings.task))
    kept = [name for name in lengths if getattr(settings, name) == getattr(usual, name)]
    longer: dict[str, Any] = {name: factor * getattr(usual, name) for name in kept}
    return replace(wider, **longer)


def for_capture(settings: Settings, has_joints: bool, knows_turn: bool) -> Settings:
    """Adapt the defaults to a capture without joint angles, or without the camera's azimuth."""
    if not knows_turn:
        settings = camera_only(settings, "photos alone do not fix the camera's turn")
        settings = with_defaults(settings, {"turn_spread": UNKNOWN_TURN_DEGREES})
    usual, sicgan = _defaults_of(settings), settings.sicgan
    if not has_joints and (
        sicgan.generator.backdrop or sicgan.paired_weight == usual.sicgan.paired_weight
    ):
        # The default translator cannot learn the arm's appearance without pairs.
        settings = filled(settings, usual, replace(usual, sicgan=preset("sicgan-small").sicgan))
    if settings.real_to_sim:
        # A real-to-sim generator is fitted to one view of one cell.
        settings = with_defaults(settings, FIXED_CELL)
    return settings


def _defaults_of(settings: Settings) -> Settings:
    return DEFAULTS if settings.tracks else CAMERA_ONLY


def with_defaults(settings: Settings, values: dict[str, Any], mjcf: str | None = None) -> Settings:
    """Change the settings that are still at their defaults: the arm's, if its model is given."""
    usual = _defaults_of(settings) if mjcf is None else for_arm(_defaults_of(settings), mjcf)
    return filled(settings, usual, changed(usual, values))
