"""Frames a second of a run's large generator, beside the one distilled from it."""

import time
from pathlib import Path

import numpy as np
import tyro

import sim2real_jax as s2r


def frames_a_second(translator: s2r.Translator, seconds: float) -> float:
    shape = (translator.chunk, translator.size, translator.size, 3)
    frames = np.random.default_rng(0).random(shape, np.float32)
    translator(frames)  # Compiles.
    began, count = time.perf_counter(), 0
    while time.perf_counter() - began < seconds:
        count += len(translator(frames))
    return count / (time.perf_counter() - began)


def main(run: Path, /, seconds: float = 10.0) -> None:
    """`run` comes from `sim2real fit --preset paper`, with any number of updates."""
    large, small = (
        frames_a_second(s2r.Translator(run, distilled=distilled), seconds)
        for distilled in (False, True)
    )
    print(f"large {large:,.1f}, distilled {small:,.0f}: {small / large:,.0f} times")


if __name__ == "__main__":
    tyro.cli(main)
