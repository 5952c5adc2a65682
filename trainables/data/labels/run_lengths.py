"""A mask file as runs of equal pixels.

How to read a mask is known only once all of them have been seen. Runs are small enough to keep
until then, so each file is decoded once, and a reading costs a step per run, not per pixel.
"""

import io
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from trainables.data.labels.values import brightness, from_rgb, with_index
from trainables.data.photos.files import (
    UnreadableImage,
    apply_orientation,
    open_image,
    orientation_of,
)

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
    codes: np.ndarray  # Each value that occurs; see mask_values.
    which: np.ndarray  # For each run, its place in `codes`.
    lengths: np.ndarray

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
        buffer = io.BytesIO()
        head = np.array([*self.shape, self.orientation, self.lossy])
        for array in (head, self.codes, self.which, self.lengths):
            np.save(buffer, array)
        return zlib.compress(buffer.getbuffer(), 1)

    @classmethod
    def from_bytes(cls, packed: bytes) -> "RunLengths":
        buffer = io.BytesIO(zlib.decompress(packed))
        height, width, orientation, lossy = np.load(buffer).tolist()
        return cls((height, width), orientation, bool(lossy), *(np.load(buffer) for _ in range(3)))


def read_run_lengths(path: Path) -> RunLengths:
    with open_image(path) as image:
        image.load()
        orientation, lossy = orientation_of(image), image.format in ("JPEG", "MPO")
    width, height = image.size
    rows = max(1, _BAND_PIXELS // width)
    firsts, spans = [], []
    for top in range(0, height, rows):
        flat = _numbers(image.crop((0, top, width, min(top + rows, height))))
        starts = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1])
        firsts.append(flat[starts])
        spans.append(np.diff(starts, append=len(flat)).astype(np.uint32))
    first = np.concatenate(firsts)
    values = np.unique(first)
    if not ((values >= 0).all() and np.isfinite(values).all()):
        raise UnreadableImage(path, "holds negative or undefined values. Save labels from 0 up.")
    which = np.searchsorted(values, first).astype(np.min_scalar_type(len(values)))
    codes = _codes(image, values)
    return RunLengths((height, width), orientation, lossy, codes, which, np.concatenate(spans))


def _numbers(band: Image.Image) -> np.ndarray:
    """One number for each pixel: its level, its palette index or its packed colour."""
    if band.mode == "RGB":
        return np.frombuffer(band.tobytes("raw", "RGBX"), np.uint32)
    if _is_colour(band):
        return np.frombuffer(band.convert("RGBA").tobytes(), np.uint32)
    return np.asarray(band.convert("L") if band.mode == "1" else band).ravel()


def _is_colour(image: Image.Image) -> bool:
    return len(image.getbands()) > 1


def _codes(image: Image.Image, numbers: np.ndarray) -> np.ndarray:
    if _is_colour(image):
        rgba = numbers.view(np.uint8).reshape(-1, 4)
        return from_rgb(rgba[:, :3]) if image.mode == "RGB" else _visible_shades(rgba)
    return _palette_codes(image, numbers) if image.mode == "P" else _grey_codes(numbers)


def _grey_codes(levels: np.ndarray) -> np.ndarray:
    top = levels.max()
    if top <= 1 and (levels % 1).any():  # Coverage, as floats.
        levels = levels * 255
    elif 49152 <= top <= 65535:  # 16-bit white.
        levels = np.where(levels < 32, levels, levels / 257)  # Class numbers stay.
    return np.rint(levels).astype(np.int64)


def _palette_codes(image: Image.Image, indices: np.ndarray) -> np.ndarray:
    swatch = image.crop((0, 0, len(indices), 1))  # A copy that keeps palette and transparency.
    swatch.frombytes(indices.tobytes())
    shades = _visible_shades(np.asarray(swatch.convert("RGBA"))[0])
    if len(shades) > 1 and not shades.any():  # Indices saved with no palette to speak of.
        shades = indices.astype(np.int64)
    return with_index(shades, indices)


def _visible_shades(rgba: np.ndarray) -> np.ndarray:
    """What is painted on a transparent ground is laid over black."""
    rgb, alpha = rgba[:, :3], rgba[:, 3].astype(np.int64)
    if alpha.min() == alpha.max():
        return from_rgb(rgb if alpha.any() or len(rgb) > 1 else 0 * rgb)
    if not rgb[alpha > 0].any():  # Black strokes: the mask is in the alpha channel.
        return alpha
    return from_rgb(np.ceil(rgb * alpha[:, None] / 255))
