"""Scores as functions of the threshold: the best one, and the one that gives a wanted recall."""

import math
from collections.abc import Sequence

import numpy as np

from spaces.errors import UserError
from trainables.metrics.scoring import Truth

# Even steps in logits: a Dice-trained model puts most pixels very near 0 or 1, where even steps
# in probability would tell nothing apart. Saved models rely on these values.
_LOGITS = np.linspace(-12, 12, 193, dtype=np.float32)
THRESHOLDS = 1 / (1 + np.exp(-_LOGITS.astype(np.float64)))
# Those that a model may be given. Nearest to one half first, which so wins a tie.
_CHOICES = np.array(sorted(np.arange(-3, 3.1, 0.25), key=abs), np.float32)


def logit(probability: float) -> float:
    return math.log(probability / (1 - probability))


def recall_curve(logits: np.ndarray, truth: Truth) -> np.ndarray | None:
    """One image's recall at each of `THRESHOLDS`; `None` if its truth is empty."""
    if not truth.area:
        return None
    missed = np.searchsorted(np.sort(logits[truth.foreground]), _LOGITS, side="right")
    return 1 - missed / truth.area


def iou_curve(logits: np.ndarray, truth: Truth) -> np.ndarray:
    """One image's IoU at each choice of threshold; NaN where it is not defined."""
    foreground, ignored = truth.foreground, truth.ignored
    alarms = (logits > _CHOICES.min()) & ~(foreground if ignored is None else foreground | ignored)
    hits, false_alarms = (
        len(own) - np.searchsorted(np.sort(own), _CHOICES, side="right")
        for own in (logits[foreground], logits[alarms])
    )
    union = truth.area + false_alarms
    return np.where(union > 0, hits / np.maximum(union, 1), np.nan)


def best_threshold(curves: Sequence[np.ndarray]) -> float:
    """The threshold with the best mean IoU, from each image's `iou_curve`."""
    means = np.nansum(curves, axis=0) / np.maximum(np.isfinite(curves).sum(axis=0), 1)
    return 1 / (1 + math.exp(-_CHOICES[means.argmax()]))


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
