"""Lengths, widths and counts for mask files, and how far they are from those of true masks."""

import logging
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from spaces.data_options import Values
from spaces.errors import UserError
from trainables.data.labels.detection import read_mask
from trainables.data.labels.mask_files import read_run_lengths
from trainables.data.pairs import names_of
from trainables.inference.score import prediction_reading
from trainables.inference.true_masks import listed_masks
from trainables.metrics.strokes import Strokes, measure_strokes
from trainables.parallel import map_with_progress

logger = logging.getLogger(__name__)

FIGURES = tuple(field.name for field in fields(Strokes))
UNITS = ("nm", "um", "mm", "cm", "m", "in", "ft", "px")
_POWERS = {"length": 1, "area": 2, "width_mean": 1, "width_max": 1}
_MILLIMETRES_AN_INCH = 25.4
_MASK_VALUES = 8

Row = dict[str, Any]
# For a mask's path, its true mask and the pixels that are ignored, if any.
TruthOf = Callable[[Path], tuple[np.ndarray, np.ndarray | None]]


@dataclass(frozen=True)
class PixelSize:
    side: float = 1.0
    unit: str = "px"

    @classmethod
    def parse(cls, text: str | None) -> "PixelSize":
        """From a side and its unit, such as 0.05mm, or a scanner's resolution, such as 600dpi."""
        if text is None:
            return cls()
        example = "Give the side of a pixel, such as 0.05mm, or a resolution, such as 600dpi."
        found = re.fullmatch(r"\s*(\d*\.?\d+(?:e-?\d+)?)\s*([^\d.,]*?)(?:/(?:px|pixel))?\s*", text)
        if not found or not 0 < (number := float(found[1])) < math.inf:
            raise UserError(f"'{text}' is not a pixel size. {example}")
        unit = found[2].casefold().replace("\N{GREEK SMALL LETTER MU}", "u")
        if unit in ("dpi", "ppi"):
            return cls(_MILLIMETRES_AN_INCH / number, "mm")
        if unit not in UNITS:
            problem = f"the unknown unit '{found[2]}'" if unit else "no unit"
            raise UserError(
                f"The pixel size '{text}' has {problem}. {example} Units: {', '.join(UNITS)}."
            )
        return cls(number, unit)

    def figures(self, strokes: Strokes) -> Row:
        return {
            name: value * self.side ** _POWERS[name] if name in _POWERS else value
            for name, value in asdict(strokes).items()
        }


PIXELS = PixelSize()


def measure_folders(
    inputs: Sequence[Path],
    pixel_size: PixelSize = PIXELS,
    foreground: Values = None,
    ignore: Values = None,
) -> list[Row]:
    """A row for each mask in these folders and files, which are read as `score`'s predictions."""
    paths = list(dict.fromkeys(p.absolute() for given in inputs for p in listed_masks(given)))
    if all(map(_is_photo, paths[:: 1 + len(paths) // 3])):
        raise UserError(
            f"{paths[0]} looks like a photo, not a mask. To measure photos, give them to "
            "`segfront predict RUN PHOTOS --out DIR --measure`."
        )
    reading = prediction_reading(paths, foreground, ignore, called="files")
    logger.info(f"Masks: {reading.describe()}.")
    return measure_masks(paths, lambda path: read_mask(path, reading)[0], pixel_size)


def _is_photo(path: Path) -> bool:
    """Most of a mask has one of a few values, even in a JPEG."""
    pixels = np.sort(read_run_lengths(path).pixels())
    return pixels[-_MASK_VALUES:].sum() < pixels.sum() / 2


def measure_masks(
    paths: Sequence[Path],
    read: Callable[[Path], np.ndarray],
    pixel_size: PixelSize = PIXELS,
    truth_of: TruthOf | None = None,
) -> list[Row]:
    """With `truth_of`, a row also has each true figure, and the error as a share of it."""

    def measured(path: Path) -> Row:
        mask = read(path)
        truth, ignored = truth_of(path) if truth_of else (None, None)
        if truth is not None and truth.shape != mask.shape:
            raise UserError(f"{path} has another size than its true mask, which has been changed.")
        own = pixel_size.figures(measure_strokes(mask if ignored is None else mask & ~ignored))
        row = own | {"unit": pixel_size.unit}
        for name, true in (
            {} if truth is None else pixel_size.figures(measure_strokes(truth))
        ).items():
            row[f"{name}_true"] = true
            row[f"{name}_error"] = abs(own[name] - true) / true if true else None
        return row

    rows = map_with_progress(measured, paths, "Measuring")
    return [{"image": name, **row} for name, row in zip(names_of(list(paths)), rows, strict=True)]


def error_summary(rows: Sequence[Mapping[str, Any]]) -> list[Row]:
    """For each figure: its means, the mean of the masks' errors, and the error of the mean."""
    summary = []
    for name in FIGURES:
        predicted, true = (fmean(row[key] for row in rows) for key in (name, f"{name}_true"))
        errors = [error for row in rows if (error := row[f"{name}_error"]) is not None]
        summary.append(
            {
                "figure": name,
                "predicted": predicted,
                "true": true,
                "error": fmean(errors) if errors else None,
                "bias": predicted / true - 1 if true else None,
            }
        )
    return summary
