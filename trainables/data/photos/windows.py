"""Resizing an image that is never in memory as a whole, so that each window is as in the whole."""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse

Shape = tuple[int, int]
Window = tuple[slice, slice]  # Rows and columns, each with its start and its stop.
Reader = Callable[[Window], np.ndarray]

_BAND_PIXELS = 2**22  # No more is read at once.


def windows_of(shape: Shape, side: int) -> list[Window]:
    rows, columns = ([slice(at, min(at + side, n)) for at in range(0, n, side)] for n in shape)
    return [(row, column) for row in rows for column in columns]


def grown(window: Window, margin: int, shape: Shape, multiple: int = 1) -> tuple[Window, Window]:
    """`window` with a margin and from a multiple of `multiple`, and where it lies in that."""
    rows, columns = (
        slice(max(own.start - margin, 0) // multiple * multiple, min(own.stop + margin, length))
        for own, length in zip(window, shape, strict=True)
    )
    down, across = (
        slice(own.start - outer.start, own.stop - outer.start)
        for own, outer in zip(window, (rows, columns), strict=True)
    )
    return (rows, columns), (down, across)


def resized(read: Reader, shape: Shape, new_shape: Shape, averaging: bool = False) -> Reader:
    """Float32 windows of `to_grid`'s result or, with `averaging`, of `Pyramid.coverage`'s."""
    if shape == new_shape:
        return lambda window: np.asarray(read(window), np.float32)

    def read_resized(window: Window) -> np.ndarray:
        rows = window[0]
        across, columns = _weights(shape[1], new_shape[1], window[1], averaging)
        step = max(_BAND_PIXELS * new_shape[0] // (shape[0] * across.shape[1]), 1)
        bands = []
        for top in range(rows.start, rows.stop, step):
            band = slice(top, min(top + step, rows.stop))
            down, sources = _weights(shape[0], new_shape[0], band, averaging)
            pixels, passes = read((sources, columns)), [(0, down), (1, across)]
            # Across needs a transposition, so it is done on the smaller of the two.
            for axis, weights in passes if new_shape < shape else passes[::-1]:
                lines = pixels.swapaxes(0, axis)
                pixels = weights @ lines.reshape(len(lines), -1)
                pixels = pixels.reshape(-1, *lines.shape[1:]).swapaxes(0, axis)
            bands.append(pixels)
        return np.concatenate(bands)

    return read_resized


def _weights(old: int, new: int, wanted: slice, averaging: bool) -> tuple[sparse.csr_array, slice]:
    """Along one axis: the matrix that gives the `wanted` pixels, and the old ones that it takes."""
    ratio, places = old / new, np.arange(wanted.start, wanted.stop)[:, None]
    # Each new pixel is the mean over a box. With a box of one old pixel, that is bilinear.
    width = max(ratio, 1) if averaging else 1
    starts = (places + 0.5) * ratio - width / 2
    taps = np.floor(starts).astype(int) + np.arange(math.ceil(width) + 1)
    shares = (np.minimum(taps + 1, starts + width) - np.maximum(taps, starts)).clip(0) / width
    taps = taps.clip(0, old - 1)
    first, rows = int(taps.min()), np.arange(len(taps)).repeat(taps.shape[1])
    matrix = sparse.csr_array((shares.ravel().astype(np.float32), (rows, taps.ravel() - first)))
    return matrix, slice(first, first + matrix.shape[1])
