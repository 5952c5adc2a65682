"""Foliage masks without a model, as the crown paper made its truth: 2-means on greenness."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import numpy as np

from trainables.data.pairs import portable
from trainables.data.photos.decoding import ranges_beyond, read_photo
from trainables.data.photos.files import UnreadableImage
from trainables.data.photos.overlays import contact_sheet, tile_sized, tinted
from trainables.inference.outputs import PREVIEWS, OutputFolder, Written
from trainables.parallel import map_with_progress

SAMPLED_PIXELS = 2**16
PHOTOS_PER_SHEET = 12


def green_share(photo: np.ndarray) -> np.ndarray:
    """The g chromaticity, G / (R + G + B). Black has none, and counts as grey."""
    red, green, blue = photo.transpose(2, 0, 1)
    total = red.astype(np.float32) + green + blue
    return np.divide(green, total, out=np.full_like(total, 1 / 3), where=total > 0)


def two_means_cut(values: np.ndarray) -> float:
    """The value midway between the two k-means centres; infinite if all values are equal.

    In one dimension the clusters lie either side of a cut, so trying every cut finds the best
    pair. The usual iteration from random centres can settle on a worse one.
    """
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) < 2:
        return np.inf
    sizes, sums = np.cumsum(counts), np.cumsum(counts * levels.astype(np.float64))
    below, above = sizes[:-1], sizes[-1] - sizes[:-1]
    low, high = sums[:-1] / below, (sums[-1] - sums[:-1]) / above
    best = np.argmax(below * above * (high - low) ** 2)
    return float(low[best] + high[best]) / 2


def label_photo(photo: np.ndarray, seed: int) -> np.ndarray:
    """The greener cluster. `seed` picks the pixels that are clustered in a large photo."""
    greenness = green_share(photo)
    values = greenness.ravel()
    if len(values) > SAMPLED_PIXELS:
        values = np.random.default_rng(seed).choice(values, SAMPLED_PIXELS, replace=False)
    return greenness > two_means_cut(values)


def label_folder(inputs: Iterable[Path], out: Path, seed: int) -> Written:
    """Write a 0/255 PNG to `out` for each photo, and contact sheets that show them all."""
    folder = OutputFolder(out, "label")
    names = folder.mask_names(inputs)
    photos = list(names)
    pages = range(-(-len(photos) // PHOTOS_PER_SHEET))
    sheets = [Path(PREVIEWS, f"sheet-{page + 1:04}.jpg") for page in pages]
    folder.check(photos, [*names.items(), *((out, sheet) for sheet in sheets)])
    failures, intensity = [], ranges_beyond({}, photos)

    def labelled(path: Path) -> list[tuple[str, np.ndarray]]:
        try:
            photo = read_photo(path, intensity)
        except (UnreadableImage, OSError) as error:
            failures.append(str(error))
            return []
        mask = label_photo(photo, seed).view(np.uint8) * np.uint8(255)
        folder.write_mask(names[path], mask)
        small, coverage = tile_sized(photo, mask.shape), tile_sized(mask, mask.shape)
        caption = portable(str(names[path]))[-48:]
        return [(caption, small), (f"{coverage.mean() / 255:.0%} foliage", tinted(small, coverage))]

    results = map_with_progress(labelled, photos, "Labelling photos")
    for sheet in sheets:
        if tiles := [tile for pair in islice(results, PHOTOS_PER_SHEET) for tile in pair]:
            folder.write(sheet, np.asarray(contact_sheet(tiles)))
    return folder.conclude(names, sorted(failures))
