"""The thin parts of a mask, and the width below which a data set's parts count as thin."""

import math
from bisect import bisect_left
from collections.abc import Callable
from functools import cache

import cv2
import numpy as np

NARROWEST, WIDEST = 5, 99
# With much less of the foreground thin, TS-IoU measures slivers along the edges of wide parts.
WANTED_SHARE, LEAST_SHARE = 0.4, 1 / 3
# What is wider than this share of a mask's side is a blob. In small masks, 15 pixels are allowed.
WIDEST_SHARE, WIDEST_IN_SMALL = 1 / 16, 15


@cache
def disk(width: int) -> np.ndarray:
    """The pixels with dx² + dy² <= (width / 2)². Width 3 gives the 3x3 square."""
    squares = np.arange(-(width // 2), width // 2 + 1) ** 2
    return (4 * (squares[:, None] + squares) <= width**2).astype(np.uint8)


def morph(mask: np.ndarray, operation: int, width: int) -> np.ndarray:
    """One of OpenCV's `MORPH_*` operations on a boolean mask, by a small disk."""
    pixels = np.ascontiguousarray(mask, dtype=bool).view(np.uint8)
    return cv2.morphologyEx(pixels, operation, disk(width)).view(bool)


def thin(mask: np.ndarray, width: int) -> np.ndarray:
    """The part of `mask` that a disk of `width` pixels cannot reach from inside: its top-hat.

    The outside of the image counts as foreground, so a trunk does not turn thin where it leaves the
    frame. This works on 64 pixels at a time, in time proportional to `width`. OpenCV's grows with
    its square, and takes a second for a wide disk on a large mask.
    """
    # The margin to the right of each row keeps it apart from the next.
    columns, words = mask.shape[1], (mask.shape[1] + width // 2) // 64 + 1

    def packed(pixels: np.ndarray) -> np.ndarray:
        rows = np.zeros((len(pixels), 8 * words), np.uint8)
        rows[:, : -(-columns // 8)] = np.packbits(pixels, axis=1, bitorder="little")
        return rows.view("<u8")

    bits, frame = packed(mask), packed(np.ones((1, columns), bool))
    eroded = frame & ~_dilated(frame & ~bits, width)
    bits &= ~_dilated(eroded, width)
    return np.unpackbits(bits.view(np.uint8), axis=1, count=columns, bitorder="little").view(bool)


def _dilated(bits: np.ndarray, width: int) -> np.ndarray:
    """A disk is a stack of horizontal runs, which grow from its top and bottom to its middle."""
    result, run, reach = np.zeros_like(bits), bits.ravel(), 0
    radius = width // 2
    for down in range(radius, -1, -1):
        while 4 * ((reach + 1) ** 2 + down**2) <= width**2:
            wider = run | (run << 1) | (run >> 1)
            wider[1:] |= run[:-1] >> 63
            wider[:-1] |= run[1:] << 63
            run, reach = wider, reach + 1
        rows, kept = run.reshape(bits.shape), max(len(bits) - down, 0)
        result[down:] |= rows[:kept]
        result[:kept] |= rows[down:]
    return result


def choose_thin_width(thin_share: Callable[[int], float], pixels: float) -> tuple[int, bool]:
    """The thin width for masks of so many `pixels`, and whether they have thin parts at all.

    `thin_share(width)` is the share of all foreground that is thin.
    """
    limit = min(max(round(WIDEST_SHARE * math.sqrt(pixels)), WIDEST_IN_SMALL), WIDEST)
    widths = range(NARROWEST, limit + 1, 2)
    place = bisect_left(widths, WANTED_SHARE, hi=len(widths) - 1, key=thin_share)
    return (widths[place], True) if thin_share(widths[place]) >= LEAST_SHARE else (NARROWEST, False)
