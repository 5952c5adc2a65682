"""A contact sheet of masks laid over their photos, to see that they were read as meant."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from spaces.errors import UserError
from trainables.data.cache import painted
from trainables.data.index import open_index
from trainables.data.photos import decode_photo
from trainables.data.reading import MaskReading
from trainables.data.resize import shrink
from trainables.data.samples import Sample
from trainables.data.survey import spread
from trainables.files import replacing

_COLUMNS, _TILES, _SIDE, _CAPTION = 6, 24, 320, 18
_FOREGROUND, _IGNORED = (255, 0, 200), (0, 200, 255)
_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG"}


def write_sheet(samples: Sequence[Sample], reading: MaskReading, path: Path) -> None:
    """Foreground is magenta, ignored is blue. Rotated photos, the likeliest to be off, go first."""
    if path.suffix.lower() not in _FORMATS:
        raise UserError(f"--sheet {path} must end in .jpg or .png.")
    rotated = spread([sample for sample in samples if sample.photo_facts.orientation > 1], _COLUMNS)
    first = {sample.pair.name for sample in rotated}
    shown = rotated + spread([s for s in samples if s.pair.name not in first], _TILES - len(first))
    rows, pitch = math.ceil(len(shown) / _COLUMNS), _SIDE + _CAPTION
    sheet = Image.new("RGB", (min(len(shown), _COLUMNS) * _SIDE, rows * pitch))
    with open_index() as index:
        for place, sample in enumerate(shown):
            tile = Image.new("RGB", (_SIDE, pitch))
            tile.paste(_overlay(sample, *painted(sample, reading, index)), (0, _CAPTION))
            ImageDraw.Draw(tile).text((2, 4), f"{sample.pair.split}  {sample.pair.name[-48:]}")
            sheet.paste(tile, (place % _COLUMNS * _SIDE, place // _COLUMNS * pitch))
    with replacing(path) as partial:
        sheet.save(partial, _FORMATS[path.suffix.lower()], quality=90, subsampling=0)


def _overlay(sample: Sample, foreground: np.ndarray, ignored: np.ndarray | None) -> Image.Image:
    size = [max(1, side * (_SIDE - 4) // max(foreground.shape)) for side in foreground.shape]
    picture = shrink(decode_photo(sample.image.path).pixels.at_least(_SIDE), *size).astype(float)
    for mask, colour in ((foreground, _FOREGROUND), (ignored, _IGNORED)):
        if mask is not None:
            # The root keeps a line that is thinner than a pixel here in sight.
            strength = 0.6 * np.sqrt(shrink(mask, *size) / 255)[..., None]
            picture += strength * (colour - picture)
    return Image.fromarray(picture.astype(np.uint8))
