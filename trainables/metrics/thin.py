"""The thin parts of a mask, and the width below which a data set's parts count as thin."""

from collections.abc import Iterable
from functools import cache

import cv2
import numpy as np

WIDTHS = range(5, 16, 2)


@cache
def disk(width: int) -> np.ndarray:
    """The pixels with dx² + dy² <= (width / 2)². Width 3 gives the 3x3 square."""
    squares = np.arange(-(width // 2), width // 2 + 1) ** 2
    return (4 * (squares[:, None] + squares) <= width**2).astype(np.uint8)


def morph(mask: np.ndarray, operation: int, width: int) -> np.ndarray:
    """One of OpenCV's `MORPH_*` operations on a boolean mask, by a disk.

    In an erosion the outside of the image counts as foreground, so a trunk does not turn thin
    where it leaves the frame.
    """
    pixels = np.ascontiguousarray(mask, dtype=bool).view(np.uint8)
    return cv2.morphologyEx(pixels, operation, disk(width)).view(bool)


def thin(mask: np.ndarray, width: int) -> np.ndarray:
    """The part of `mask` that a disk of `width` pixels cannot reach from inside."""
    return morph(mask, cv2.MORPH_TOPHAT, width)


def choose_thin_width(masks: Iterable[np.ndarray]) -> tuple[int, bool]:
    """The smallest width at which a tenth of all foreground is thin, and whether there is one."""
    foreground = 0
    thin_pixels = np.zeros(len(WIDTHS), np.int64)
    for mask in masks:
        foreground += int(np.count_nonzero(mask))
        thin_pixels += [np.count_nonzero(thin(mask, width)) for width in WIDTHS]
    for width, pixels in zip(WIDTHS, thin_pixels, strict=True):
        if 10 * pixels >= foreground > 0:
            return width, True
    return WIDTHS[0], False
