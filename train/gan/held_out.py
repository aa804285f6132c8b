"""Evaluating a translator on photos that it was not trained on."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nets.gan.generator import Generator
from train.gan.batches import BatchSource
from train.gan.generator_loss import BothWays
from train.gan.metrics import TranslatorMetrics, arm_error, measure, target_kept
from train.gan.pairs import in_chunks
from train.gan.update import translate

FEWEST_POSES = 16


@dataclass(frozen=True)
class Tried:
    measures: TranslatorMetrics
    source: np.ndarray  # The inputs, in the direction of translation that the policy uses.
    translated: np.ndarray
    true: np.ndarray
    sheet: list[np.ndarray]  # Rows of example images, for the report.


class HeldOut:
    """Measures sim-to-real translation, or real-to-sim if the batch source has a world."""

    def __init__(self, batch_source: BatchSource, rows: np.ndarray) -> None:
        self._batch_source, self._rows, pairs = batch_source, rows, batch_source.pairs
        # Separating the arm from the scene takes several poses, so a small split borrows some.
        spare = np.setdiff1d(np.arange(len(pairs.joints)), rows)
        self._poses = np.r_[rows, spare[: max(FEWEST_POSES - len(rows), 0)]]
        black = pairs.scene.replace(backdrop=0 * pairs.scene.backdrop)
        arm = replace(pairs, scene=black).drawn(self._poses)
        self._arm = arm.replace(shadow=arm.shadow * (1 - arm.mask))
        self._simulated = np.asarray(pairs.drawn(self._poses).image)
        self._photos = pairs.photos[self._poses] / np.float32(255)

    def trying(self, generators: BothWays) -> Tried:
        pairs, simulated, photos = self._batch_source.pairs, self._simulated, self._photos
        fake = self._translate(generators.real, simulated)
        sheet = [simulated, fake, photos]
        if generators.simulated is not None:
            sheet.append(self._translate(generators.simulated, photos))
        if self._batch_source.world is None:
            return Tried(self._measure(fake, photos), simulated, fake, photos, sheet)

        # Where the photos' poses are unknown, translated renders stand in for them.
        back = sheet[-1] if pairs.posed else self._translate(generators.simulated, fake)
        drawn, real = self._batch_source.images(self._poses, np.arange(len(self._poses)))
        with_target = self._translate(generators.simulated, real)
        kept = target_kept(with_target - sheet[-1], drawn - simulated)
        measures = replace(self._measure(back, simulated), target_kept=kept)
        return Tried(measures, photos, back, simulated, [drawn, fake, real, with_target])

    def other_fault(self, generators: BothWays) -> str | None:
        """Return the fault, if any, of the generator that the policy does not use."""
        fake = self._translate(generators.real, self._simulated)
        if self._batch_source.world is not None:
            return self._measure(fake, self._photos).fault
        photos = self._photos if self._batch_source.pairs.posed else fake
        return self._measure(self._translate(generators.simulated, photos), self._simulated).fault

    def _measure(self, translated: np.ndarray, true: np.ndarray) -> TranslatorMetrics:
        measures = measure(self._arm, translated, true)
        if not self._batch_source.pairs.posed:
            return measures
        pairs, own = self._batch_source.pairs, slice(len(self._rows))
        empty = pairs.empty_cell if true is self._photos else np.asarray(pairs.scene.backdrop)
        mask, translated, true = np.asarray(self._arm.mask)[own], translated[own], true[own]
        return replace(
            measures,
            pair_error=float(np.abs(np.clip(translated, 0, 1) - true).mean()),
            arm_error=arm_error(mask, translated, true),
            armless_error=arm_error(mask, empty, true),
        )

    def _translate(self, generator: Generator, images: np.ndarray) -> np.ndarray:
        return in_chunks(partial(translate, generator), self._batch_source.pairs.chunk, images)
