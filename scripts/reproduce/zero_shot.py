"""Trying a policy for a published task in the practice cell."""

from pathlib import Path

import numpy as np

import sim2real_jax as s2r


def zero_shot(file: Path, task: s2r.TaskSettings, episodes: int) -> float:
    """Return the fraction that comes within 10 cm of the goal."""
    policy, cell, won = s2r.Policy(file), s2r.PracticeCell("irb120", task=task), 0
    for _ in range(episodes):
        cell.start_episode()
        memory = policy.blank_memory
        for _ in range(task.horizon):
            command = policy.act(cell.read(), memory)
            joints, memory = cell.joints() + command.joint_delta, command.memory
            cell.move_to(np.clip(joints, policy.info.joint_low, policy.info.joint_high), 0)
            if cell.distance(cell.joints()) <= 0.10:
                won += 1
                break
    return won / episodes
