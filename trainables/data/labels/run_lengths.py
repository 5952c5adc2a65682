"""A mask file as runs of equal pixels.

How to read a mask is known only once all of them have been seen. Runs are small enough to keep
until then, so each file is decoded once, and a reading costs a step per run, not per pixel.
"""

import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from trainables.data.labels.values import brightness
from trainables.data.photos.files import apply_orientation

# For each value: its pixels; estimates of how many have a brighter neighbour (as on a blurred edge)
# and how many lie in an even area (as inside a class); and how many corners of the image it has.
COUNTS = ("pixels", "rim", "flat", "corners")
HISTOGRAM = np.dtype([("code", "i8"), *((name, "f8") for name in COUNTS)])
_BAND_PIXELS = 1 << 18  # A band stays in the processor's cache; a copy of the whole would not.
_SAMPLED_RUNS = 4096
_FLAT_TOLERANCE = 10


@dataclass(frozen=True)
class RunLengths:
    shape: tuple[int, int]  # As stored, before `orientation`.
    orientation: int
    lossy: bool
    codes: np.ndarray  # Each value that occurs; see `values`.
    which: np.ndarray  # For each run, its place in `codes`.
    lengths: np.ndarray
    labels: tuple[str, ...] = ()  # What the data calls each code, if it calls any anything.
    remarks: tuple[str, ...] = ()  # For the user, on how the file was read.

    def each_label(self) -> tuple[str, ...]:
        return self.labels or ("",) * len(self.codes)

    def places(self) -> np.ndarray:
        """The stored pixels, each as its place in `codes`."""
        return np.repeat(self.which, self.lengths).reshape(self.shape)

    def paint(self, chosen: np.ndarray) -> np.ndarray:
        """The upright mask with 255 wherever `chosen` holds for the pixel's code."""
        levels = chosen.astype(np.uint8)[self.which] * np.uint8(255)
        return apply_orientation(
            np.repeat(levels, self.lengths).reshape(self.shape), self.orientation
        )

    def pixels(self) -> np.ndarray:
        """How many pixels have each code."""
        return np.bincount(self.which, self.lengths, len(self.codes))

    def histogram(self) -> np.ndarray:
        histogram = np.zeros(len(self.codes), HISTOGRAM)
        histogram["code"], histogram["pixels"] = self.codes, self.pixels()
        ends = np.cumsum(self.lengths, dtype=np.int64)
        sample = np.arange(len(ends))
        if len(ends) > _SAMPLED_RUNS:  # At random, because runs alternate between values.
            sample = np.sort(np.random.default_rng(0).choice(len(ends), _SAMPLED_RUNS, False))
        which, lengths = self.which[sample], self.lengths[sample]
        middles = ends[sample] - 1 - lengths // 2
        levels = brightness(self.codes)
        width = self.shape[1]
        steps = np.array([[-1, 1, -width, width], [-2, 2, -2 * width, 2 * width]])
        around = (middles + steps[..., None]).clip(0, ends[-1] - 1)
        rise = levels[self.which[np.searchsorted(ends, around, "right")]] - levels[which]
        seen = np.bincount(which, lengths, len(histogram)).clip(1)
        for name, holds in (
            ("rim", (rise[0] > 0).any(axis=0)),
            ("flat", (abs(rise) <= _FLAT_TOLERANCE).all(axis=(0, 1))),
        ):
            histogram[name] = (
                histogram["pixels"] * np.bincount(which, lengths * holds, len(histogram)) / seen
            )
        corners = np.searchsorted(ends, [0, width - 1, ends[-1] - width, ends[-1] - 1], "right")
        histogram["corners"] = np.bincount(self.which[corners], minlength=len(histogram))
        return histogram

    def to_bytes(self) -> bytes:
        sizes = [len(self.codes), len(self.which), self.which.dtype.str]
        head = [self.shape, self.orientation, self.lossy, self.labels, self.remarks, *sizes]
        arrays = (array.tobytes() for array in (self.codes, self.lengths, self.which))
        return zlib.compress(b"".join([json.dumps(head).encode(), b"\n", *arrays]), 1)

    @classmethod
    def from_bytes(cls, packed: bytes) -> "RunLengths":
        head, _, body = zlib.decompress(packed).partition(b"\n")
        shape, orientation, lossy, labels, remarks, values, runs, kind = json.loads(head)
        codes = np.frombuffer(body, np.int64, values)
        lengths = np.frombuffer(body, np.uint32, runs, codes.nbytes)
        which = np.frombuffer(body, kind, runs, codes.nbytes + lengths.nbytes)
        texts = tuple(labels), tuple(remarks)
        return cls(tuple(shape), orientation, lossy, codes, which, lengths, *texts)


def runs_of(
    shape: tuple[int, int], band: Callable[[int, int], np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct numbers, and each run's place among them and length. `band` gives rows, flat."""
    height, width = shape
    rows = max(1, _BAND_PIXELS // width)
    firsts, spans = [], []
    for top in range(0, height, rows):
        flat = band(top, min(top + rows, height))
        changes = np.ones(len(flat) + 1, bool)
        # By their bits, because no NaN equals another.
        bits = flat.view(f"u{flat.itemsize}") if flat.dtype.kind == "f" else flat
        np.not_equal(bits[1:], bits[:-1], out=changes[1:-1])
        (edges,) = changes.nonzero()
        firsts.append(flat[edges[:-1]])
        spans.append((edges[1:] - edges[:-1]).astype(np.uint32))
    first = np.concatenate(firsts)
    values = np.unique(first)
    which = values.searchsorted(first).astype(np.min_scalar_type(len(values)))
    return values, which, np.concatenate(spans)
