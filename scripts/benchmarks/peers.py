"""Our frames and training steps a second beside the peers', in one run on the same cores.

MUJOCO_GL=osmesa uv run --group peers python scripts/benchmarks/peers.py
"""

import tyro
from peer_renderers import frames_a_second, opengl, warp
from peer_scene import FACETS, scene_xml

import sim2real_jax as s2r

ARRANGEMENTS = ((32, False), (128, False), (8, True))  # Environments, and a process for each.


def stable_baselines_rate(xml: str, seconds: float) -> float:
    """In whichever arrangement is fastest."""
    from peer_learners import learn_for, new_learner  # Not in the renderers' processes.

    rates = []
    for arrangement in ARRANGEMENTS:
        learner = new_learner("A2C", xml, *arrangement)
        learn_for(learner, 1.0)
        steps, spent = learn_for(learner, seconds)
        rates.append(steps / spent)
        learner.env.close()
    return max(rates)


def main(robot: str = "irb120", seconds: float = 5.0) -> None:
    ours = {row.stage: row.per_second for row in s2r.measure_speed(robot, seconds=seconds)}
    frames, steps, xml = ours["plain frames"], ours["training"], scene_xml(robot)
    print(f"Ours: {frames:,.0f} plain frames and {steps:,.0f} training steps a second")
    renderers = {f"OpenGL, {name}": (opengl, scene_xml(robot, name)) for name in FACETS}
    for name, peer in (renderers | {"MuJoCo Warp": (warp, xml)}).items():
        rate = frames_a_second(*peer, seconds)
        print(
            f"{name}: {rate:,.0f} frames a second. Our frames: {frames / rate:.2f} times. "
            f"Our training: {steps / rate:.2f} times."
        )
    rate = stable_baselines_rate(xml, seconds)
    print(f"Stable-Baselines3 A2C: {rate:,.0f} steps a second. Ours: {steps / rate:.2f} times.")


if __name__ == "__main__":
    tyro.cli(main)
