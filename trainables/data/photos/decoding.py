"""Decoding photos of any mode to upright 8-bit RGB."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from trainables.data.photos.files import (
    apply_orientation,
    is_image,
    list_files,
    open_image,
    orientation_of,
)
from trainables.data.photos.resize import Pyramid

# A JPEG decoder can halve an image, up to three times, for much less than a full decode. That is
# good enough for checks and pictures, but changes a network's masks.
DRAFT_SIDE = 1024


@dataclass(frozen=True)
class Preview:
    pixels: Pyramid
    size: tuple[int, int]  # Upright, and before any halving by the decoder.
    orientation: int


def list_images(folder: Path) -> list[Path]:
    """The image files at any depth below `folder`, sorted."""
    return [path for path in list_files(folder) if is_image(path)]


def read_photo(path: Path) -> np.ndarray:
    """The upright photo at its full size: uint8, height x width x 3."""
    with open_image(path) as image:
        return apply_orientation(_rgb(image), orientation_of(image))


def read_preview(path: Path) -> Preview:
    with open_image(path) as image:
        tagged = orientation_of(image)
        width, height = image.size
        image.draft(None, (DRAFT_SIDE, DRAFT_SIDE))
        pixels = _rgb(image)
        remaining = orientation_of(image)
    size = (width, height) if remaining >= 5 else (height, width)
    return Preview(Pyramid(apply_orientation(pixels, remaining)), size, tagged)


def _rgb(image: Image.Image) -> np.ndarray:
    if image.mode.startswith(("I", "F")):
        grey = _eight_bits(np.asarray(image))
        return np.repeat(grey[..., None], 3, axis=2)
    if image.mode == "P":  # By way of RGBA, or Pillow warns about transparent entries.
        image = image.convert("RGBA")
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _eight_bits(levels: np.ndarray) -> np.ndarray:
    """Deep grey levels scaled to 0..255, where Pillow's conversion would clip them."""
    values = np.nan_to_num(levels.astype(np.float32), posinf=0, neginf=0)
    values -= min(values.min(), 0)
    top = float(values.max())
    # Cameras put 12-bit samples in 16-bit files, which at full scale would keep 16 grey levels.
    ranges = (1, 255, 4095, 65535) if levels.dtype.kind == "f" else (255, 4095, 65535)
    white = next((limit for limit in ranges if top <= limit), top)
    return np.rint(values * (255 / white)).astype(np.uint8)
