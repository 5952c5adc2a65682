"""Masks laid over their photos, one at a time or as a contact sheet."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw

from trainables.data.photos.resize import shrink

MAGENTA = (255, 0, 200)
TILE_SIDE = 320
_COLUMNS, _CAPTION, _OPACITY = 6, 18, 0.6
_LONGEST_JPEG_SIDE = 65_500
_BAND_PIXELS = 2**17  # Blending a whole large photo at once would take gigabytes.
# Opacity by coverage. The root keeps a line that is thinner than a pixel in sight.
_STRENGTH = (_OPACITY * np.sqrt(np.arange(256) / 255)).astype(np.float32)


def overlay_suffix(size: tuple[int, int]) -> str:
    return ".jpg" if max(size) <= _LONGEST_JPEG_SIDE else ".png"


def tinted(photo: np.ndarray, coverage: np.ndarray, colour: Sequence[int] = MAGENTA) -> np.ndarray:
    """An RGB photo with `colour` over it where `coverage`, 0 to 255 and of its size, is set."""
    result, rows = np.empty_like(photo), max(1, _BAND_PIXELS // photo.shape[1])
    paint = np.tile(np.array(colour, np.uint8), (rows, photo.shape[1], 1))
    for top in range(0, len(photo), rows):
        band = slice(top, top + rows)
        strength = cv2.LUT(coverage[band], _STRENGTH)
        result[band] = cv2.blendLinear(photo[band], paint[: len(strength)], 1 - strength, strength)
    return result


def tile_sized(pixels: np.ndarray, like: tuple[int, ...]) -> np.ndarray:
    """`pixels` resized to fit a contact sheet's tile, with the aspect of the shape `like`."""
    return shrink(pixels, *(max(1, side * (TILE_SIDE - 4) // max(like)) for side in like))


def contact_sheet(tiles: Sequence[tuple[str, np.ndarray]]) -> Image.Image:
    """Tile-sized RGB pictures in rows, each under its caption."""
    rows, pitch = math.ceil(len(tiles) / _COLUMNS), TILE_SIDE + _CAPTION
    sheet = Image.new("RGB", (min(len(tiles), _COLUMNS) * TILE_SIDE, rows * pitch))
    for place, (caption, pixels) in enumerate(tiles):
        tile = Image.new("RGB", (TILE_SIDE, pitch))
        ImageDraw.Draw(tile).text((2, 4), caption)
        tile.paste(Image.fromarray(pixels), (0, _CAPTION))
        sheet.paste(tile, (place % _COLUMNS * TILE_SIDE, place // _COLUMNS * pitch))
    return sheet
