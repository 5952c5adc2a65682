"""Output warping (Snelson et al., 2004): a score as the log of its distance to a ceiling."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, ndtr

from search.pareto.hypervolume import normal_excess

# The ceiling's height above the best value, in ranges of the values. The last is all but linear.
HEADROOMS = np.array([0.03, 0.1, 0.3, 1.0, 3.0, 30.0])
LOG_PRIOR = -0.15 / HEADROOMS  # Against the tightest, which few trials would often fit by chance.


@dataclass(frozen=True)
class Warp:
    """Logarithmic up to the best value so far and straight beyond, so nothing is ruled out."""

    best: float
    room: float

    def forward(self, y: np.ndarray) -> np.ndarray:
        above = (y - self.best) / self.room
        return np.maximum(above, 0) - np.log1p(-np.minimum(above, 0))

    def inverse(self, z: np.ndarray) -> np.ndarray:
        return self.best + self.room * (np.maximum(z, 0) - np.expm1(-np.clip(z, -30, 0)))

    def excess(self, mean: np.ndarray, sd: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """E[max(y - level, 0)] where forward(y) is normal: a log-normal and a normal part."""
        z = self.forward(levels)
        below = np.append(z[z < 0], 0)[:, None]
        gap = (mean - below) / sd
        curved = np.exp(-below) * ndtr(gap) - np.exp(sd * sd / 2 - mean + log_ndtr(gap - sd))
        straight = normal_excess(mean, sd, np.append(z[z >= 0], 0))
        table = np.empty((len(levels), len(mean)))
        table[z < 0] = curved[:-1] - curved[-1] + straight[-1]
        table[z >= 0] = straight[:-1]
        return self.room * table


def warps_for(y: np.ndarray) -> list[Warp]:
    best, span = (y.max(), np.ptp(y)) if len(y) else (0.0, 0.0)
    return [Warp(best, room * (span or abs(best) or 1.0)) for room in HEADROOMS]
