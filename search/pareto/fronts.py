"""Dominance and scaling. Rows are trials, columns are objectives, and higher is better."""

import math

import moocore
import numpy as np

from search.pareto.noise import is_informative

LEAST_RANGE = 10  # In units of an objective's noise. More lets a noisy objective count for less.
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


def ranges(points: np.ndarray, noise: np.ndarray | float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Each objective's low end, and the distance from there to its best value; 1 if there is none.

    The low end is the worst finite value, or less where that would stretch the `noise`.
    """
    finite = np.isfinite(points)
    low = points.min(axis=0, where=finite, initial=np.inf)
    span = points.max(axis=0, where=finite, initial=-np.inf) - low
    low, span = np.nan_to_num(low, posinf=0), np.maximum(span, 0)
    widened = np.maximum(span, LEAST_RANGE * noise)
    return low - (widened - span), np.where(widened > 0, widened, 1)


def unit_scaled(
    points: np.ndarray, over: np.ndarray | None = None, noise: np.ndarray | None = None
) -> np.ndarray:
    """Up to 1 at the best of `over`, by default of themselves. Mere `noise` scales to 1 for all."""
    over = points if over is None else over
    low, span = ranges(over, 0 if noise is None else noise)
    scaled = np.maximum((points - low) / span, 0)
    return scaled if noise is None else np.where(is_informative(over, noise), scaled, 1)


def reference_point(points: np.ndarray, noise: np.ndarray | float = 0) -> np.ndarray:
    low, span = ranges(points, noise)
    return low - MARGIN * span


def unit_hypervolume(scaled: np.ndarray) -> float:
    """Of points from `unit_scaled`."""
    reference = np.full(scaled.shape[1], -MARGIN)
    if len(reference) > MOST_EXACT_OBJECTIVES:
        return float(moocore.hv_approx(scaled, ref=reference, maximise=True, nsamples=4096))
    return moocore.hypervolume(scaled, ref=reference, maximise=True)
