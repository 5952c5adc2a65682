"""Dominance and scaling. Rows are trials, columns are objectives, and higher is better."""

import math

import moocore
import numpy as np

MARGIN = 0.1  # A reference point lies this share of each range beyond the worst value.
MOST_EXACT_OBJECTIVES = 5  # The exact hypervolume takes time exponential in their number.
ZERO_COST = 1e-4  # Where a model without a single multiplication goes on the log scale.


def log_of(cost: float) -> float:
    return math.log(cost if cost > 0 else ZERO_COST)


def is_nondominated(points: np.ndarray, keep_ties: bool = False) -> np.ndarray:
    """Which rows no other dominates. Of equal rows only the first, unless `keep_ties`."""
    if not len(points):
        return np.zeros(0, bool)
    # Ranks dominate as the values do, and are finite where a value is not. moocore needs two axes.
    ranks = [np.unique(column, return_inverse=True)[1] for column in points.T]
    padded = np.column_stack([*ranks, *[np.zeros(len(points))] * (len(ranks) < 2)])
    return moocore.is_nondominated(padded, maximise=True, keep_weakly=keep_ties)


def ranges(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each objective's worst finite value, and its distance to the best; 1 if there is none."""
    finite = np.isfinite(points)
    low = points.min(axis=0, where=finite, initial=np.inf)
    span = points.max(axis=0, where=finite, initial=-np.inf) - low
    return np.nan_to_num(low, posinf=0), np.where(span > 0, span, 1)


def unit_scaled(points: np.ndarray, over: np.ndarray | None = None) -> np.ndarray:
    """From 0 at the worst to 1 at the best of `over`, by default of themselves."""
    low, span = ranges(points if over is None else over)
    return np.maximum((points - low) / span, 0)


def reference_point(points: np.ndarray) -> np.ndarray:
    low, span = ranges(points)
    return low - MARGIN * span


def unit_hypervolume(scaled: np.ndarray) -> float:
    """Of points from `unit_scaled`."""
    reference = np.full(scaled.shape[1], -MARGIN)
    if len(reference) > MOST_EXACT_OBJECTIVES:
        return float(moocore.hv_approx(scaled, ref=reference, maximise=True, nsamples=4096))
    return moocore.hypervolume(scaled, ref=reference, maximise=True)
