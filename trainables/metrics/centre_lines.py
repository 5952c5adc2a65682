"""A mask's skeleton as a graph of pixels, without its spurs."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from trainables.metrics.thinning import neighbour_steps, thinned

LEAST_BRANCH = 3  # Pixels that a branch sticks out of its stroke, or that stroke's radius if more.
_PRUNINGS = 4  # A spur can have spurs.
_STAIR_SPREAD = 2  # More would cut across tight curves.


@dataclass(frozen=True)
class CentreLines:
    """Each pixel's row and column and its distance to the background, and the pairs that touch."""

    points: np.ndarray
    radii: np.ndarray
    edges: np.ndarray  # 2 x edges.

    @cached_property
    def degrees(self) -> np.ndarray:
        return np.bincount(self.edges.ravel(), minlength=len(self.points))

    @cached_property
    def tips(self) -> np.ndarray:
        return np.flatnonzero(self.degrees == 1)

    def labels(self, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
        """For each pixel, the number of the component that the `chosen` edges make it part of."""
        return connected_components(self._matrix(self.edges[:, chosen]), directed=False)[1]

    def lengths(self, points: np.ndarray) -> np.ndarray:
        """Of each edge, with its pixels at these points."""
        return np.hypot(*(points[self.edges[0]] - points[self.edges[1]]).T)

    @cached_property
    def smooth_points(self) -> np.ndarray:
        """The points without the grid's stairs, which add up to 8% to a line by its direction."""
        return np.column_stack([self.averaged(axis, _STAIR_SPREAD) for axis in self.points.T])

    def averaged(self, values: np.ndarray, spread: int) -> np.ndarray:
        """Along the branches, by a Gaussian of `spread` pixels. Tips and forks keep their own."""
        inner = self.degrees == 2
        for _ in range(2 * spread**2):
            values = np.where(inner, values / 2 + self._adjacency @ values / 4, values)
        return values

    def walk(self, tips: np.ndarray, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From each tip along its branch, so far or to its end: the pixel, and the way gone."""
        sums = (self._adjacency @ np.arange(len(self.points))).astype(np.intp)
        here, last, gone = tips.copy(), np.zeros_like(tips), np.zeros(len(tips))
        going = np.flatnonzero(distances > 0)
        while len(going):
            last[going], here[going] = here[going], sums[here[going]] - last[going]
            gone[going] += np.hypot(*(self.points[here[going]] - self.points[last[going]]).T)
            going = going[(self.degrees[here[going]] == 2) & (gone[going] < distances[going])]
        return here, gone

    def branches(self) -> np.ndarray:
        """For each edge, the number of the branch that it lies on, between tips or junctions."""
        forks = self.degrees[self.edges] > 2
        labels = self.labels(~forks.any(axis=0))
        own = np.where(forks[0], labels[self.edges[1]], labels[self.edges[0]])
        return np.where(forks.all(axis=0), len(labels) + np.arange(len(own)), own)

    def junctions(self) -> int:
        """Forks whose disks overlap are one, as the skeleton of a crossing has two."""
        branch, forks = self.branches(), self.degrees[self.edges] > 2
        ends = np.bincount(branch, forks.sum(axis=0))
        reach = np.bincount(branch, (forks * self.radii[self.edges]).sum(axis=0))
        inside = ((ends == 2) & (np.bincount(branch, self.lengths(self.points)) <= reach))[branch]
        arms = np.bincount(self.labels(inside)[self.edges[forks & ~inside]])
        return int(np.count_nonzero(arms > 2))

    def pruned(self) -> "CentreLines":
        """Without the branches that a bump or a corner of the outline has made. Itself, if none."""
        branch, degrees = self.branches(), self.degrees[self.edges]
        at_tip, at_fork = (
            np.bincount(branch, (ends * self.radii[self.edges]).sum(axis=0))
            for ends in (degrees == 1, degrees > 2)
        )
        beyond = np.bincount(branch, self.lengths(self.points)) + at_tip - at_fork
        is_spur = (at_tip > 0) & (at_fork > 0) & (beyond < np.maximum(at_fork, LEAST_BRANCH))
        if not (spur := is_spur[branch]).any():
            return self
        kept = np.ones(len(self.points), bool)
        kept[self.edges[spur & (degrees < 3)]] = False
        edges = (np.cumsum(kept) - 1)[self.edges[:, ~spur]]
        return CentreLines(self.points[kept], self.radii[kept], edges)

    @cached_property
    def _adjacency(self) -> sparse.csr_array:
        return self._matrix(np.hstack([self.edges, self.edges[::-1]]))

    def _matrix(self, edges: np.ndarray) -> sparse.csr_array:
        return sparse.csr_array((np.ones(edges.shape[1]), edges), (len(self.points),) * 2)


def centre_lines(mask: np.ndarray) -> CentreLines:
    """Of a boolean mask that has foreground, and background all around."""
    pixels, steps = thinned(mask), neighbour_steps(mask.shape[1])
    present = np.zeros(mask.size, bool)
    present[pixels] = True
    ring = present[pixels + steps[:, None]]
    # A diagonal step counts only where two straight ones do not make it: else corners would fork.
    ring[1::2] &= ~(ring[::2] | np.roll(ring[::2], -1, axis=0))
    directions, starts = np.nonzero(ring[:4])
    edges = np.array([starts, pixels.searchsorted(pixels[starts] + steps[directions])])
    distances = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    points = np.column_stack(np.divmod(pixels, mask.shape[1])).astype(float)
    lines = CentreLines(points, distances.ravel()[pixels].astype(float), edges)
    for _ in range(_PRUNINGS):
        if lines is (lines := lines.pruned()):
            break
    return lines
