"""Which kind of policy a run trains, and the learner's defaults that suit it and the device."""

from dataclasses import fields, replace
from typing import Any

from sim2real_jax.presets import CAMERA_ONLY
from sim2real_jax.progress import say
from sim2real_jax.settings import Settings, where_untouched
from sim2real_jax.settings_json import flatten, to_json

DEFAULTS = Settings()
# The tracking policy would have to ignore these, so changing one chooses the camera-only policy.
CAMERA_ONLY_SETTINGS = (
    *("image_size", "real_to_sim", "inherit", "agent.", "student.", "knowledge."),
    *(f"task.{name}" for name in ("kind", "control", "turn_spread", "hold_steps", "settle_steps")),
    *(f"task.{name}" for name in ("action_levels", "near_", "likeliest_level", "success_")),
    *(f"task.{name}" for name in ("goal_rewards", "goal_deadlines", "distance_cost", "angle_cost")),
    *(f"a2c.{name}" for name in ("restyle", "updates_a_rollout", "replay_steps", "newest_share")),
    *(f"a2c.{name}_weight" for name in ("imitation", "geometry", "arrival", "landmark")),
    *(f"randomization.{name}" for name in ("ground_", "sky_", "background_", "camera_", "delay_")),
)
ACCELERATOR_ENVIRONMENTS, ACCELERATOR_DRAWN = 4096, 256


def with_policy_chosen(settings: Settings, *others: Settings) -> Settings:
    """`others` are the rest of a sweep's, which all train one kind."""
    usual = dict(flatten(to_json(DEFAULTS)))
    for each in (settings, *others):
        for name, value in flatten(to_json(each)):
            if name.startswith(CAMERA_ONLY_SETTINGS) and value != usual[name]:
                return camera_only(settings, f"only it has the setting {name}")
    return settings


def camera_only(settings: Settings, reason: str | None = None) -> Settings:
    """With that preset's values for whatever is still at its default."""
    if not settings.tracks:
        return settings
    if reason:
        say(f"Training the camera-only policy: {reason}.")
    preset: dict[str, Any] = {
        each.name: getattr(CAMERA_ONLY, each.name) for each in fields(Settings)
    }
    groups = {
        name: where_untouched(getattr(settings, name), vars(preset.pop(name)))
        for name in ("a2c", "sicgan", "randomization")
    }
    return replace(where_untouched(settings, preset), **groups)


def for_device(settings: Settings, backend: str) -> Settings:
    """An accelerator runs more environments, and draws more of them, for as many updates."""
    if backend == "cpu" or not settings.tracks:
        return settings
    a2c = where_untouched(settings.a2c, {"environments": ACCELERATOR_ENVIRONMENTS})
    tracking = where_untouched(settings.tracking, {"drawn_environments": ACCELERATOR_DRAWN})
    factor = a2c.environments // settings.a2c.environments
    longer = {name: factor * getattr(DEFAULTS, name) for name in ("steps", "evaluation_interval")}
    return replace(where_untouched(settings, longer), a2c=a2c, tracking=tracking)
