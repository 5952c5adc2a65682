"""Decoding photos of any mode to upright 8-bit RGB."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType

import numpy as np
from PIL import Image

from trainables.data.photos.files import UnreadableImage, apply_orientation, is_image, list_files
from trainables.data.photos.intensity import (
    Extent,
    Ranges,
    eight_bits,
    extent_of,
    guessed_eight_bits,
    kind_of,
    ranges_of,
)
from trainables.data.photos.rasters import read_header, read_raster
from trainables.data.photos.resize import Pyramid
from trainables.data.photos.tiff import Raster

# A JPEG decoder can halve an image, up to three times, for much less than a full decode. That is
# good enough for checks and pictures, but changes a network's masks.
DRAFT_SIDE = 1024
_SAMPLED_PHOTOS = 64
_NO_RANGES: Ranges = MappingProxyType({})


@dataclass(frozen=True)
class Preview:
    pixels: Pyramid
    size: tuple[int, int]  # Upright, and before any halving by the decoder.
    orientation: int
    extent: Extent | None  # Of a photo with more than 8 bits.
    unused_bands: int


def list_images(folder: Path) -> list[Path]:
    """The image files at any depth below `folder`, sorted."""
    return [path for path in list_files(folder) if is_image(path)]


def read_photo(path: Path, intensity: Ranges | None = _NO_RANGES) -> np.ndarray:
    """The upright photo at its full size: uint8, height x width x 3.

    A photo of more than 8 bits is scaled by `intensity` or, if that has no range for it, as if it
    were a whole data set. None stands for a run or a model of version 0.1, which stored none.
    """
    raster = read_raster(path, pillow_only=intensity is None, wants_array=True)
    return apply_orientation(rgb_of(raster, intensity), raster.turn)


def read_preview(path: Path, intensity: Ranges = _NO_RANGES) -> Preview:
    raster = read_raster(path, DRAFT_SIDE)
    extent, unused = None, 0
    if isinstance(raster.pixels, np.ndarray):
        samples = _shown_bands(raster.pixels, raster.has_alpha)
        unused = raster.pixels.shape[2] - raster.has_alpha - samples.shape[2]
        if samples.dtype != np.uint8:
            extent = extent_of(samples, _missing(raster, raster.pixels))
    pixels = apply_orientation(rgb_of(raster, {**ranges_of([extent]), **intensity}), raster.turn)
    size = raster.size[::-1] if raster.turn >= 5 else raster.size
    return Preview(Pyramid(pixels), size, raster.turn, extent, unused)


def ranges_beyond(intensity: Ranges, photos: Sequence[Path]) -> Ranges:
    """Ranges for those of `photos` that `intensity` has none for, from a sample of them all."""
    extents = []
    for photo in photos[:: 1 + len(photos) // _SAMPLED_PHOTOS]:
        with suppress(UnreadableImage, OSError):
            samples = read_header(photo)[1]
            if samples.itemsize > 1 and kind_of(samples) not in intensity:
                extents.append(read_preview(photo).extent)
    return ranges_of(extents)


def rgb_of(raster: Raster, intensity: Ranges | None) -> np.ndarray:
    image = raster.pixels
    if isinstance(image, Image.Image):
        if image.mode == "P":  # By way of RGBA, or Pillow warns about transparent entries.
            image = image.convert("RGBA")
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    samples, missing = _shown_bands(image, raster.has_alpha), None
    if samples.dtype == np.uint8:
        levels = eight_bits(samples, 0, raster.white) if raster.white else samples
    elif intensity is None:
        levels = guessed_eight_bits(samples)
    else:
        kind, missing = kind_of(samples.dtype), _missing(raster, image)
        if kind not in intensity:
            intensity = ranges_of([extent_of(samples, missing)])
        levels = eight_bits(samples, *intensity.get(kind, (0, 65535)))
    if raster.white_is_zero:
        levels = ~levels
    if missing is not None:
        levels[missing] = 0
    return np.repeat(levels, 3, axis=2) if levels.shape[2] == 1 else np.ascontiguousarray(levels)


def _shown_bands(pixels: np.ndarray, has_alpha: bool) -> np.ndarray:
    return pixels[..., : 3 if pixels.shape[2] - has_alpha >= 3 else 1]


def _missing(raster: Raster, pixels: np.ndarray) -> np.ndarray | None:
    if raster.nodata is None:
        return raster.hidden
    with np.errstate(over="ignore"):  # The tag may be past what float32 holds.
        tagged = (_shown_bands(pixels, raster.has_alpha) == raster.nodata).all(axis=2)
    return tagged if raster.hidden is None else tagged | raster.hidden
