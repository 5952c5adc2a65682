"""Which samples of photos with more than 8 bits are black, and which are white."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

# Black and white for `integer` and for `float` samples. 8-bit photos need none.
Ranges = Mapping[str, tuple[float, float]]

_OUTLIERS, _FEWEST_OUTLIERS = 0.001, 3  # Of a photo's pixels, at either end: hot and dead ones.
_ODD_PHOTOS = 0.02
_SAMPLED_PIXELS = 2**18
_WHITES = {"integer": (255, 1023, 4095, 16383, 65535), "float": (1, 255, 1023, 4095, 16383, 65535)}
_FILL_VALUES = (0, -9999, -32767, -32768, 32767, 65535)  # What marks no data where no tag says so.
_LEAST_SPAN = 1 / 8  # Of the bit depth's range. Less would leave under 32 levels of 256.


class Extent(NamedTuple):
    """One photo's kind of samples, and the lowest and highest that are no outliers."""

    kind: str
    low: float
    high: float


def kind_of(samples: np.dtype) -> str:
    return "float" if samples.kind == "f" else "integer"


def extent_of(samples: np.ndarray, missing: np.ndarray | None) -> Extent | None:
    """None for a photo that is all fill."""
    step = math.ceil(math.sqrt(math.prod(samples.shape[:2]) / _SAMPLED_PIXELS))
    values = samples[::step, ::step].astype(np.float64)
    usable = (abs(values) < 1e30) & ~np.isin(values, _FILL_VALUES)
    if missing is not None:
        usable &= ~missing[::step, ::step, None]
    values = np.sort(values[usable])
    if not len(values):
        return None
    spare = max(int(_OUTLIERS * len(values)), _FEWEST_OUTLIERS * samples.shape[2])
    spare = min(spare, (len(values) - 1) // 2)
    return Extent(kind_of(samples.dtype), float(values[spare]), float(values[-1 - spare]))


def ranges_of(extents: Iterable[Extent | None]) -> dict[str, tuple[float, float]]:
    """The range of the least bit depth that holds the photos, unless they use little of it."""
    known = list(filter(None, extents))
    ranges = {}
    for kind in sorted({extent.kind for extent in known}):
        lows, highs = zip(*(extent[1:] for extent in known if extent.kind == kind), strict=True)
        spare = int(_ODD_PHOTOS * len(lows))
        low, high = sorted(lows)[spare], sorted(highs)[-1 - spare]
        white = next((white for white in _WHITES[kind] if high <= white), None)
        fits = white and low >= -0.05 * white and not 0 < high - low < _LEAST_SPAN * white
        ranges[kind] = (0.0, float(white)) if white and fits else (low, high)
    return ranges


def eight_bits(samples: np.ndarray, black: float, white: float) -> np.ndarray:
    levels = np.empty(samples.shape, np.uint8)
    rows = max(1, _SAMPLED_PIXELS // samples.shape[1])  # A whole copy in float64 takes gigabytes.
    for top in range(0, len(samples), rows):
        band = np.nan_to_num(samples[top : top + rows].astype(np.float64), posinf=black, nan=black)
        scaled = (band.clip(black, white) - black) * (255 / ((white - black) or 1))
        levels[top : top + rows] = np.rint(scaled)
    return levels


def guessed_eight_bits(samples: np.ndarray) -> np.ndarray:
    """As version 0.1 scaled each photo by its brightest pixel, which its models rely on."""
    values = np.nan_to_num(samples.astype(np.float32), posinf=0, neginf=0)
    values -= min(values.min(), 0)
    top = float(values.max())
    ranges = (1, 255, 4095, 65535) if samples.dtype.kind == "f" else (255, 4095, 65535)
    white = next((limit for limit in ranges if top <= limit), top)
    return np.rint(values * (255 / white)).astype(np.uint8)


def describe(ranges: Ranges) -> str:
    return "; ".join(
        f"{kind} samples from {black:g} (black) to {white:g} (white)"
        for kind, (black, white) in ranges.items()
    )
