"""A mask with the forms that metrics compare: its thin parts, contours, skeleton, components."""

from functools import cached_property
from typing import Any

import cv2
import numpy as np

from trainables.metrics.components import Components, find_components
from trainables.metrics.thin import morph, thin
from trainables.metrics.thinning import ZHANG_SUEN, thinned

CONTOUR_TOLERANCE = 2


class _cached(cached_property):
    """Before Python 3.12, `cached_property` has one lock for all instances, so threads wait."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        return instance.__dict__.setdefault(self.attrname, self.func(instance))


class PreparedMask:
    """Each form is made on first use and kept at one bit a pixel.

    A worker holds the truth of hundreds of images, and `&` and `count` are faster on bits too.
    """

    def __init__(self, mask: np.ndarray, thin_width: int) -> None:
        self.shape: tuple[int, int] = mask.shape
        self.thin_width = thin_width
        self.bits = np.packbits(mask)

    def unpack(self, bits: np.ndarray) -> np.ndarray:
        height, width = self.shape
        return np.unpackbits(bits, count=height * width).view(bool).reshape(height, width)

    @property
    def foreground(self) -> np.ndarray:
        return self.unpack(self.bits)

    @_cached
    def area(self) -> int:
        return count(self.bits)

    @_cached
    def components(self) -> Components:
        return find_components(self.foreground)

    @_cached
    def thin(self) -> np.ndarray:
        return np.packbits(thin(self.foreground, self.thin_width))

    @_cached
    def opened(self) -> np.ndarray:
        return np.packbits(morph(self.foreground, cv2.MORPH_OPEN, 3))

    @_cached
    def contour(self) -> np.ndarray:
        return np.packbits(morph(self.foreground, cv2.MORPH_GRADIENT, 3))

    @_cached
    def near_contour(self) -> np.ndarray:
        return np.packbits(
            morph(self.unpack(self.contour), cv2.MORPH_DILATE, 2 * CONTOUR_TOLERANCE)
        )

    @property
    def inner_contour(self) -> np.ndarray:
        return self.contour & self.bits

    @_cached
    def skeleton(self) -> np.ndarray:
        return np.packbits(skeleton(self.foreground))

    @_cached
    def length(self) -> float:
        from trainables.metrics.strokes import measure_strokes  # SciPy is slow to import.

        return measure_strokes(self.foreground).length


def count(bits: np.ndarray) -> int:
    return int(np.bitwise_count(bits).sum(dtype=np.uint32))


def skeleton(mask: np.ndarray) -> np.ndarray:
    """The same as scikit-image's `skeletonize`."""
    padded = np.pad(np.ascontiguousarray(mask, dtype=bool), 1)
    result = np.zeros_like(padded)
    result.ravel()[thinned(padded, ZHANG_SUEN)] = True
    return result[1:-1, 1:-1]
