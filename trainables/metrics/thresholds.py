"""Recall as a function of the threshold, and the threshold that gives a wanted recall."""

import math
from collections.abc import Sequence

import numpy as np

from spaces.errors import UserError
from trainables.metrics.scoring import Truth

# Even steps in logits: a Dice-trained model puts most pixels very near 0 or 1, where even steps
# in probability would tell nothing apart. Saved models rely on these values.
_LOGITS = np.linspace(-12, 12, 193, dtype=np.float32)
THRESHOLDS = 1 / (1 + np.exp(-_LOGITS.astype(np.float64)))


def logit(probability: float) -> float:
    return math.log(probability / (1 - probability))


def recall_curve(logits: np.ndarray, truth: Truth) -> np.ndarray | None:
    """One image's recall at each of `THRESHOLDS`; `None` if its truth is empty."""
    if not truth.area:
        return None
    missed = np.searchsorted(np.sort(logits[truth.foreground]), _LOGITS, side="right")
    return 1 - missed / truth.area


def threshold_for_recall(curve: Sequence[float] | None, wanted: float) -> tuple[float, float]:
    """The highest threshold whose recall on `curve` is at least `wanted`, and that recall."""
    if curve is None:
        raise UserError(
            "This model has no recall curve, because its validation masks were all empty. "
            "Give a threshold instead."
        )
    enough = np.flatnonzero(np.asarray(curve) >= wanted)
    if not len(enough):
        raise UserError(
            f"This model's validation recall does not reach {wanted:g}: at the lowest threshold, "
            f"{THRESHOLDS[0]:.1g}, it is {math.floor(curve[0] * 1000) / 1000}. Ask for less."
        )
    return float(THRESHOLDS[enough[-1]]), curve[enough[-1]]
