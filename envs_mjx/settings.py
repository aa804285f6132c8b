"""The task and its randomization as plain data. Importing this does not start JAX."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class TaskSettings:
    """The reach task. Lengths are in metres."""

    goal_height: float = 0.13
    """Height of the goal over the table. The papers use 0.03, the centre of the cube."""
    target_size: float = 0.06
    """Side of the target cube."""
    success_distance: float = 0.05
    """The tool point is at the goal when it is this close."""
    settle_steps: int = 4
    """Steps at the goal after which the policy should say that it has arrived."""
    hold_steps: int = 10
    """Steps at the goal that end an episode. More than one teaches the arm to stay there."""
    horizon: int = 50
    """Steps before an episode times out."""
    margin: float = 0.015
    """Moves that come this close to the table, the target or the arm itself are refused."""
    keep_out: tuple[tuple[float, float, float, float, float, float], ...] = field(
        default=(), metadata={"static": True}
    )
    """Boxes that the arm stays out of, each XMIN XMAX YMIN YMAX ZMIN ZMAX."""
    start_spread: float = 0.15
    """Joints 1 and 2 start up to this share of half their range away from home."""
    turn_spread: float = 0.0
    """Degrees by which a whole episode may be turned about the base. Photos alone set it to 20."""
    absent_share: float = 0.06
    """Share of training episodes with no target, in which the arm must not claim arrival."""
    progress_reward: float = 10.0
    """Reward for each metre gained."""
    hold_reward: float = 0.2
    """Reward for each step at the goal."""
    refusal_cost: float = 0.3
    """Reward lost for each refused move."""
    action_levels: tuple[float, ...] = field(
        default=(-1.0, -0.4, -0.1, 0.0, 0.1, 0.4, 1.0), metadata={"static": True}
    )
    """Each joint's choice of moves, rising, as shares of its largest step."""


@dataclass(frozen=True)
class Randomization:
    """How far the look of a training episode may stray. Zero turns a change off."""

    target_colour: tuple[float, float, float] = (0.8, 0.1, 0.08)
    """The target's RGB colour, from 0 to 1."""
    target_tint: float = 0.12
    """Largest change to each of those three values."""
    target_light: float = 0.3
    """Largest relative change to the light on the target."""
    target_scale: float = 0.15
    """Largest relative change to the target's size."""
    shadow: float = 0.6
    """Largest relative change to the darkness of shadows."""
    arm_jitter: float = 0.003
    """Standard deviation, in metres, of where each part of the arm is drawn."""
    exposure: float = 0.12
    """Largest relative change to a frame's brightness."""
    white_balance: float = 0.04
    """Largest relative change to each colour channel."""
    noise: float = 0.02
    """Largest standard deviation of pixel noise."""
