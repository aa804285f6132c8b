"""Our frames a second beside MuJoCo's renderers', in one run on the same cores.

MUJOCO_GL=osmesa uv run --group peers python scripts/benchmarks/peers.py
"""

import tyro
from peer_renderers import frames_a_second, opengl, warp
from peer_scene import FACETS, scene_xml

import sim2real_jax as s2r


def main(robot: str = "irb120", seconds: float = 3.0) -> None:
    rows = s2r.measure_speed(robot, seconds=seconds, settings=s2r.preset("camera-only"))
    ours = {row.stage: row.per_second for row in rows if row.stage.endswith("frames")}
    print("Ours, a second:", "; ".join(f"{name} {rate:,.0f}" for name, rate in ours.items()))
    peers = {f"OpenGL, {name}": (opengl, scene_xml(robot, name)) for name in FACETS}
    for name, peer in (peers | {"MuJoCo Warp": (warp, scene_xml(robot))}).items():
        rate = frames_a_second(*peer, seconds)
        times = "; ".join(f"{own / rate:.2f}" for own in ours.values())
        print(f"{name}: {rate:,.0f} a second. Ours are so many times that: {times}.")


if __name__ == "__main__":
    tyro.cli(main)
