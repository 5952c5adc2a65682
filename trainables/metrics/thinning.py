"""Thinning a mask to its skeleton, by two rules that take turns removing outer pixels.

The results are those of scikit-image. That scans the whole image for each layer, and this visits
only the pixels whose neighbours have just changed.
"""

from itertools import cycle

import cv2
import numpy as np

# The bit of each neighbour in a pixel's code: anticlockwise from the east.
_COMPASS = ("E", "NE", "N", "NW", "W", "SW", "S", "SE")
_BITS = np.array([[8, 4, 2], [16, 0, 1], [32, 64, 128]], np.float32)
_RING = (np.arange(256) >> np.arange(8)[:, None] & 1).astype(bool)  # By neighbour and code.

# The neighbourhoods in which scikit-image departs from Zhang and Suen, by the passes that remove
# the pixel. It keeps the ends of thick diagonals, and cuts the corners of stairs.
_DEPARTURES = {
    (False, False): "W NW, S SE",
    (True, True): "E N, N W, W S, S E",
    (True, False): "E NE, NE N, N NW, E NE N, N NW W, NE N W, N W SW, E N NW, NW W S, NE N W SW",
    (False, True): "SE E, SW S, W SW, S SE E, W SW S, SW S E, SE E N, W S SE, SW S E NE",
}


def _guo_hall() -> np.ndarray:
    sides, corners, next_sides = _RING[::2], _RING[1::2], np.roll(_RING[::2], -1, axis=0)
    joins_nothing = (~sides & (corners | next_sides)).sum(axis=0) == 1
    pairs = np.minimum((sides | corners).sum(axis=0), (corners | next_sides).sum(axis=0))
    spare = joins_nothing & (pairs >= 2) & (pairs <= 3)
    return np.array(
        [spare & ~((x[1] | x[2] | ~x[7]) & x[0]) for x in (_RING, np.roll(_RING, 4, 0))]
    )


def _zhang_suen() -> np.ndarray:
    neighbours, runs = _RING.sum(axis=0), (_RING & ~np.roll(_RING, 1, 0)).sum(axis=0)
    spare = (runs == 1) & (neighbours >= 2) & (neighbours <= 6)
    east, north, west, south = _RING[::2]
    rules = spare & ~np.array([east & south & (north | west), north & west & (east | south)])
    for passes, neighbourhoods in _DEPARTURES.items():
        for names in neighbourhoods.split(", "):
            rules[:, sum(1 << _COMPASS.index(name) for name in names.split())] = passes
    return rules


# For each of the two passes and each code, whether the pixel goes.
GUO_HALL = _guo_hall()  # Their algorithm A1 (Communications of the ACM 32(3), 1989): `thin`.
ZHANG_SUEN = _zhang_suen()  # Communications of the ACM 27(3), 1984: `skeletonize`.


def neighbour_steps(width: int) -> np.ndarray:
    """From a pixel to its neighbours in a flattened image, anticlockwise from the east."""
    return np.array([1, 1 - width, -width, -1 - width, -1, width - 1, width, width + 1])


def thinned(mask: np.ndarray, rules: np.ndarray = GUO_HALL) -> np.ndarray:
    """The flat indices of the skeleton of a boolean mask whose outermost pixels are background."""
    codes = cv2.filter2D(mask.view(np.uint8), -1, _BITS).ravel()
    left, steps = mask.ravel().copy(), neighbour_steps(mask.shape[1])
    waiting = np.flatnonzero(left & (codes != 255))
    passed = waiting[:0]  # Those that one pass has kept, and the other has yet to see.
    listed = np.zeros_like(left)
    for removable in cycle(rules):
        seen = np.concatenate([waiting, passed])
        if not len(seen):
            break
        gone = seen[removable[codes[seen]]]
        left[gone] = False
        changed = []
        for direction, step in enumerate(steps):
            around = gone + step
            around = around[left[around]]
            codes[around] -= 1 << (direction + 4) % 8
            changed.append(around[~listed[around]])
            listed[changed[-1]] = True
        passed, waiting = waiting[left[waiting] & ~listed[waiting]], np.concatenate(changed)
        listed[waiting] = False
    return np.flatnonzero(left)
