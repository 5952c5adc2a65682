"""Expected hypervolume gain, exact for independent objectives. Higher is better on every axis."""

from collections.abc import Callable, Sequence

import moocore
import numpy as np
from scipy.special import ndtr

from search.pareto.fronts import is_nondominated, unit_scaled

BOXES_AT_ONCE = 256  # More take more memory, and fewer more of Python's time.

# Maps levels (L,) to a table (L, candidates) that falls to zero as the level rises.
Tail = Callable[[np.ndarray], np.ndarray]


def normal_excess(mean: np.ndarray, sd: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """E[max(y - level, 0)] for normal y: expected improvement (Jones et al., 1998)."""
    z = (mean - levels[:, None]) / sd
    return sd * (z * ndtr(z) + np.exp(-0.5 * z * z) / np.sqrt(2 * np.pi))


def known_excess(values: np.ndarray) -> Tail:
    """max(value - level, 0): the same for an objective that is known beforehand."""
    return lambda levels: np.maximum(values - levels[:, None], 0)


def volume(points: np.ndarray, reference: np.ndarray) -> float:
    if len(reference) == 1:
        return float(points.max() - reference[0])
    return moocore.hypervolume(_thinned(points), ref=reference, maximise=True)


class BoxDecomposition:
    """The region that a front does not dominate, cut into disjoint boxes (Yang et al., 2019)."""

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

        Expected excesses give each candidate's expected hypervolume improvement (EHVI).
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
    front = points[is_nondominated(points)]
    most, cells = 1200 // points.shape[1] ** 2, 256.0
    unit, kept = unit_scaled(front), front
    while len(kept) > most:
        kept = front[is_nondominated(np.floor(unit * cells))]
        cells /= 1.3
    return kept
