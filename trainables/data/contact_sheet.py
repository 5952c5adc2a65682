"""A contact sheet of masks laid over their photos, to see that they were read as meant."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from spaces.errors import UserError
from trainables.data.cache.index import open_index
from trainables.data.labels.reading import MaskReading
from trainables.data.photos.decoding import read_preview
from trainables.data.photos.intensity import Ranges
from trainables.data.photos.overlays import MAGENTA, TILE_SIDE, contact_sheet, tile_sized, tinted
from trainables.data.profile import evenly_spaced
from trainables.data.samples import Sample, decode_mask
from trainables.files import atomic_write

_TILES, _ROTATED_TILES = 24, 6
_IGNORED = (0, 200, 255)
_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG"}


def write_sheet(
    samples: Sequence[Sample], reading: MaskReading, intensity: Ranges, path: Path
) -> None:
    """Foreground is magenta, ignored is blue. Rotated photos, the likeliest to be off, go first."""
    if path.suffix.lower() not in _FORMATS:
        raise UserError(f"--sheet {path} must end in .jpg or .png.")
    rotated = evenly_spaced(
        [sample for sample in samples if sample.photo_facts.orientation > 1], _ROTATED_TILES
    )
    first = {sample.pair.name for sample in rotated}
    shown = rotated + evenly_spaced(
        [s for s in samples if s.pair.name not in first], _TILES - len(first)
    )
    with open_index() as index:
        tiles = [
            (
                f"{s.pair.split}  {s.pair.name[-48:]}",
                _overlay(s, intensity, *decode_mask(s, reading, index)),
            )
            for s in shown
        ]
    with atomic_write(path) as partial:
        contact_sheet(tiles).save(partial, _FORMATS[path.suffix.lower()], quality=90, subsampling=0)


def _overlay(
    sample: Sample, intensity: Ranges, foreground: np.ndarray, ignored: np.ndarray | None
) -> np.ndarray:
    photo = read_preview(sample.image.path, intensity).pixels.at_least(TILE_SIDE)
    picture = tile_sized(photo, foreground.shape)
    for mask, colour in ((foreground, MAGENTA), (ignored, _IGNORED)):
        if mask is not None:
            picture = tinted(picture, tile_sized(mask, mask.shape), colour)
    return picture
