"""Thinning by Guo and Hall's algorithm A1 (Communications of the ACM 32(3), 1989).

The result is that of scikit-image's `thin`. That scans the whole image for each layer, and this
visits only the pixels whose neighbours have just changed.
"""

from itertools import cycle

import cv2
import numpy as np

# The bit of each neighbour in a pixel's code: anticlockwise from the east.
_BITS = np.array([[8, 4, 2], [16, 0, 1], [32, 64, 128]], np.float32)


def _removable() -> tuple[np.ndarray, np.ndarray]:
    """For each of the two passes and each code, whether the pixel goes."""
    ring = (np.arange(256) >> np.arange(8)[:, None] & 1).astype(bool)
    sides, corners, next_sides = ring[::2], ring[1::2], np.roll(ring[::2], -1, axis=0)
    joins_nothing = (~sides & (corners | next_sides)).sum(axis=0) == 1
    pairs = np.minimum((sides | corners).sum(axis=0), (corners | next_sides).sum(axis=0))
    spare = joins_nothing & (pairs >= 2) & (pairs <= 3)
    first, second = (spare & ~((x[1] | x[2] | ~x[7]) & x[0]) for x in (ring, np.roll(ring, 4, 0)))
    return first, second


_REMOVABLE = _removable()


def neighbour_steps(width: int) -> np.ndarray:
    """From a pixel to its neighbours in a flattened image, anticlockwise from the east."""
    return np.array([1, 1 - width, -width, -1 - width, -1, width - 1, width, width + 1])


def thinned(mask: np.ndarray) -> np.ndarray:
    """The flat indices of the skeleton of a boolean mask whose outermost pixels are background."""
    codes = cv2.filter2D(mask.view(np.uint8), -1, _BITS).ravel()
    left, steps = mask.ravel().copy(), neighbour_steps(mask.shape[1])
    waiting = np.flatnonzero(left & (codes != 255))
    passed = waiting[:0]  # Those that one pass has kept, and the other has yet to see.
    listed = np.zeros_like(left)
    for removable in cycle(_REMOVABLE):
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
