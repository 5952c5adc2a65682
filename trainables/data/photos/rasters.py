"""Decoding any image file, photo or mask, without losing a bit of its depth."""

import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import cv2
import numpy as np
from PIL import Image, ImageMode

from trainables.data.photos.files import damaged, open_bytes, orientation_of, pillow_image
from trainables.data.photos.tiff import Raster, is_tiff, read_tiff, tiff_header

_JPEG = ("JPEG", "MPO")


def read_raster(
    path: Path, draft_side: int | None = None, pillow_only: bool = False, wants_array: bool = False
) -> Raster:
    """A large JPEG may be halved down to `draft_side`, which is much faster to decode.

    `pillow_only` decodes as version 0.1 did, for its runs: deep colour loses its low byte, and a
    TIFF's tags play no part. With `wants_array`, a colour JPEG is decoded straight into an array.
    The pixels are Pillow's, in half the time.
    """
    with open_bytes(path) as file:
        if not pillow_only and is_tiff(file):
            return read_tiff(file, path)
        image = pillow_image(file, path)
        size = image.height, image.width
        if draft_side and image.format in _JPEG:
            image.draft(None, (draft_side, draft_side))
        elif wants_array and image.format in _JPEG and image.mode == "RGB" and _ends_whole(file):
            return Raster(_colour_jpeg(file), size, orientation_of(image), lossy=True)
        if not pillow_only and _is_deep_colour(image):
            pixels = _deep_colour(file, path)
            return Raster(pixels, size, orientation_of(image), has_alpha=pixels.shape[2] == 4)
        image.load()
        deep = image.mode.startswith(("I", "F"))
        return Raster(
            np.asarray(image)[..., None] if deep else image,
            size,
            orientation_of(image),
            lossy=image.format in (*_JPEG, "HEIF", "AVIF"),
        )


def read_header(path: Path) -> tuple[tuple[int, int], np.dtype]:
    """The height and width before any EXIF rotation, and the type of the samples."""
    with open_bytes(path) as file:
        if is_tiff(file):
            return tiff_header(file, path)[:2]
        image = pillow_image(file, path)
        samples = "u2" if _is_deep_colour(image) else ImageMode.getmode(image.mode).typestr
        return image.size[::-1], np.dtype(samples)


def upright_shape(path: Path) -> tuple[int, int]:
    """The height and width after any EXIF rotation."""
    with open_bytes(path) as file:
        if is_tiff(file):
            shape, _, turn = tiff_header(file, path)
        else:
            image = pillow_image(file, path)
            shape, turn = image.size[::-1], orientation_of(image)
    return shape[::-1] if turn >= 5 else shape


def median_shape(shapes: Iterable[tuple[int, int]]) -> tuple[int, int]:
    """The median by area."""
    ordered = sorted(shapes, key=math.prod)
    return ordered[len(ordered) // 2]


def _ends_whole(file: IO[bytes]) -> bool:
    """Of the two decoders, only Pillow tells a file that is cut off from one with a trailer."""
    file.seek(-2, os.SEEK_END)
    return file.read() == b"\xff\xd9"


def _colour_jpeg(file: IO[bytes]) -> np.ndarray:
    import imagecodecs  # Slow to import.

    file.seek(0)
    return imagecodecs.jpeg8_decode(file.read(), outcolorspace="RGB")


def _is_deep_colour(image: Image.Image) -> bool:
    """Pillow has no mode for 16-bit colour, and keeps only the high byte."""
    if image.format not in ("PNG", "PPM") or len(image.getbands()) == 1:
        return False
    layout = image.tile[0].args if image.tile else ""  # type: ignore[attr-defined]
    return ";16" in layout if isinstance(layout, str) else layout[-1] == 65535


def _deep_colour(file: IO[bytes], path: Path) -> np.ndarray:
    file.seek(0)
    pixels = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise damaged(path, "its pixels cannot be decoded")
    return pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]
