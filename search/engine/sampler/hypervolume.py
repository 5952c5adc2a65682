"""Expected hypervolume gain, exact for independent objectives. Higher is better on every axis."""

from collections.abc import Callable, Sequence

import moocore
import numpy as np
from scipy.special import ndtr

MARGIN = 0.1  # The reference point lies this share of the range beyond the worst value.
BOXES_AT_ONCE = 256

# Maps levels (L,) to a table (L, candidates) that falls to zero as the level rises.
Tail = Callable[[np.ndarray], np.ndarray]


def normal_excess(mean: np.ndarray, sd: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """E[max(y - level, 0)] for normal y."""
    z = (mean - levels[:, None]) / sd
    return sd * (z * ndtr(z) + np.exp(-0.5 * z * z) / np.sqrt(2 * np.pi))


def known_excess(values: np.ndarray) -> Tail:
    """max(value - level, 0): the same for an objective that is known beforehand."""
    return lambda levels: np.maximum(values - levels[:, None], 0)


def reference_point(points: np.ndarray) -> np.ndarray:
    """A point a little worse than all of these."""
    span = np.ptp(points, axis=0)
    return points.min(axis=0) - MARGIN * np.where(span > 0, span, 1)


def volume(points: np.ndarray, reference: np.ndarray) -> float:
    if len(reference) == 1:
        return float(points.max() - reference[0])
    return moocore.hypervolume(_thinned(points), ref=reference, maximise=True)


class OpenRegion:
    """What a front does not dominate yet, cut into disjoint boxes."""

    def __init__(self, points: np.ndarray, reference: np.ndarray) -> None:
        front = _thinned(points[(points > reference).all(axis=1)])
        lower, upper = reference[None], np.full((1, len(reference)), np.inf)
        # In this order, the piece beyond a point on the first axis is never cut again.
        for point in front[np.argsort(-front[:, 0])]:
            cut = (lower < point).all(axis=1)
            lowers, uppers, low, high = [lower[~cut]], [upper[~cut]], lower[cut], upper[cut]
            for axis, level in enumerate(point):
                beyond = high[:, axis] > level
                lowers.append(low[beyond])
                uppers.append(high[beyond])
                lowers[-1][:, axis] = level
                high[beyond, axis] = level
            lower, upper = np.concatenate(lowers), np.concatenate(uppers)
        self._axes = []
        for sides in np.stack([lower.T, upper.T], axis=1):
            levels, index = np.unique(sides, return_inverse=True)
            self._axes.append((levels[:-1], index))  # The last level is infinity.
        self._boxes = len(lower)

    def integrate(self, tails: Sequence[Tail]) -> np.ndarray:
        """Sum over the boxes the product of each axis's fall across the box.

        Expected excesses give each candidate's expected hypervolume gain (Yang et al., 2019).
        Survival functions give its chance of being undominated.
        """
        tables = []
        for tail, (levels, _) in zip(tails, self._axes, strict=True):
            table = tail(levels)
            tables.append(np.concatenate([table, np.zeros_like(table[:1])]))
        total = np.zeros(tables[0].shape[1])
        for start in range(0, self._boxes, BOXES_AT_ONCE):
            volume = np.ones(1)
            for table, (_, index) in zip(tables, self._axes, strict=True):
                low, high = index[:, start : start + BOXES_AT_ONCE]
                volume = volume * (table[low] - table[high])
            total += volume.sum(axis=0)
        return np.maximum(total, 0)


def _thinned(points: np.ndarray) -> np.ndarray:
    """The front, with one point a cell of a grid if it would make too many boxes."""
    if len(points) < 2:
        return points
    if points.shape[1] == 1:
        return points.max(axis=0, keepdims=True)
    front = points[moocore.is_nondominated(points, maximise=True)]
    most, cells = 1200 // points.shape[1] ** 2, 256.0
    unit = (front - front.min(axis=0)) / np.maximum(np.ptp(front, axis=0), 1e-300)
    kept = front
    while len(kept) > most:
        kept = front[moocore.is_nondominated(np.floor(unit * cells), maximise=True)]
        cells /= 1.3
    return kept
