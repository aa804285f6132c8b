"""The `translate` command: a run's generators, for images of the user's own."""

import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from deploy.capture.photos import photos_in, read_photo, write_photo
from deploy.errors import Sim2RealError
from deploy.vision.optics import policy_image
from sim2real_jax.reports.images import zoomed
from sim2real_jax.runs.folder import RunFolder, Weights, refuse_if_used
from sim2real_jax.runs.records import TranslatorRecord
from sim2real_jax.runs.world import run_camera, run_generator
from sim2real_jax.runtime.cpu import tune_for_jax
from sim2real_jax.runtime.progress import say, stage
from train.gan.pairs import in_chunks
from train.gan.update import translate as apply_generator

PIXELS_AT_ONCE = 2**18
CHECKPOINTS = {
    ("real", False): Weights.TRANSLATOR,
    ("plain", False): Weights.TRANSLATOR_BACK,
    ("real", True): Weights.DISTILLED,
}


class Translator:
    """A run's generator, as a function of RGB floats from 0 to 1 of shape (N, size, size, 3)."""

    def __init__(self, run: Path | str, *, to: str = "real", distilled: bool = False) -> None:
        folder, name = RunFolder.open(Path(run)), CHECKPOINTS.get((to, distilled))
        if name is None:
            raise Sim2RealError("Translate to real or to plain. A distilled generator does real.")
        if not (folder.path / name).exists():
            how = "sim2real fit --distil.when always" if distilled else "sim2real fit --out NEW"
            raise Sim2RealError(f"{run} has no {name}/. Make one with `{how}`.")

        record = (folder.distilled if distilled else folder.translator).read()
        fault = record.fault
        if (to == "plain") != record.settings.real_to_sim and isinstance(record, TranslatorRecord):
            fault = record.other_fault
        if fault:
            say(f"This generator failed its checks: it {fault}.")

        tune_for_jax()
        self._generator, self.size = run_generator(folder, name)
        self.chunk = max(PIXELS_AT_ONCE // self.size**2, 1)

    def __call__(self, images: np.ndarray) -> np.ndarray:
        images = np.asarray(images)
        if (
            images.shape[1:] != (self.size, self.size, 3)
            or images.dtype.kind != "f"
            or not len(images)
        ):
            raise Sim2RealError(
                f"The images are {images.dtype} of shape {images.shape}. "
                f"Give floats of shape (N, {self.size}, {self.size}, 3)."
            )
        floats = images.astype(np.float32, copy=False)
        translated = in_chunks(
            lambda each: apply_generator(self._generator, each), self.chunk, floats
        )
        return np.clip(translated, 0, 1, out=translated)


def translate(
    run: Path | str,
    images: Path | str,
    *,
    out: Path | str,
    to: str = "real",
    distilled: bool = False,
) -> list[Path]:
    """Write each image's centre square, translated, as a PNG in `out`. It is all or nothing.

    Photos are undistorted first, like those that the translator was fitted to.
    """
    out, files = Path(out), photos_in(Path(images))
    if not files:
        raise Sim2RealError(f"{images} holds no JPEG or PNG images. Give the folder that does.")
    refuse_if_used(out)
    translator = Translator(run, to=to, distilled=distilled)
    stems = Counter(file.stem.lower() for file in files)
    names = [f"{file.stem if stems[file.stem.lower()] == 1 else file.name}.png" for file in files]
    view = run_camera(RunFolder.open(Path(run))).intrinsics.view if to == "plain" else policy_image
    out.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=out) as draft,
        ThreadPoolExecutor(4) as pool,
        stage("Translating", len(files)) as advance,
    ):
        for first in range(0, len(files), translator.chunk):
            chunk = slice(first, first + translator.chunk)
            given = list(
                pool.map(lambda file: view(read_photo(file), translator.size), files[chunk])
            )
            results = [zoomed(image, 1) for image in translator(np.array(given) / 255)]
            list(pool.map(write_photo, [Path(draft, name) for name in names[chunk]], results))
            advance(first + len(given), "")
        return [Path(draft, name).replace(out / name) for name in names]
