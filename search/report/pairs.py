"""A run's photos and true masks, read again as its search read them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from search.report.edits import edited_pairs
from search.results.folder import Run
from spaces.errors import UserError
from trainables.data.labels.detection import read_mask
from trainables.data.labels.reading import MaskReading
from trainables.data.pairs import MaskForm, excerpt
from trainables.data.photos.decoding import read_photo
from trainables.data.photos.files import apply_orientation
from trainables.data.photos.resize import Pyramid, grid_size, on_grid, shrink
from trainables.metrics.scoring import Truth

Row = dict[str, Any]


@dataclass(frozen=True)
class TrueMask:
    """Upright and boolean. `ignored` is None where every pixel counts."""

    foreground: np.ndarray
    ignored: np.ndarray | None


def read_truth(run: Run, pair: Row) -> TrueMask:
    reading = MaskReading.from_dict(run.info["data"]["reading"])
    masks = read_mask(Path(pair["mask"]), reading, MaskForm.from_json(pair["mask_form"]))

    def upright(mask: np.ndarray) -> np.ndarray:
        return apply_orientation(mask.view(np.uint8), pair["mask_turn"]).view(bool)

    return TrueMask(upright(masks[0]), None if masks[1] is None else upright(masks[1]))


def read_pair(run: Run, pair: Row) -> tuple[np.ndarray, TrueMask]:
    photo = read_photo(Path(pair["image"]), run.info["data"].get("intensity"))
    truth = read_truth(run, pair)
    if truth.foreground.shape != photo.shape[:2]:
        raise UserError(f"{pair['mask']} no longer has the size of its photo.")
    return photo, truth


def scored_pairs(run: Run) -> list[Row]:
    """The pairs that every trial is scored on. Under cross-validation, that is all of them."""
    rows = (row if row["fold"] is None else row | {"split": "val"} for row in run.split.to_pylist())
    pairs = [row for row in rows if row["split"] != "train"]
    if edited := edited_pairs(run, pairs):
        raise UserError(
            f"{len(edited):,} of the photos or masks that {run.path} was scored on have been "
            f"edited since, so new scores would not compare: {excerpt(edited, 3)}."
        )
    return pairs


class Grid:
    """What a run scores on. If that is each model's own input, a baseline gets the largest."""

    def __init__(self, run: Run) -> None:
        size, self._info = run.info["eval_size"], run.info
        self._longest = size if isinstance(size, int) else None
        sides = run.space_values().get("resolution", []) if size == "trial" else []
        self.square: int | None = max(sides, default=None)

    def photo(self, photo: np.ndarray) -> np.ndarray:
        if self.square:
            return Pyramid(photo).photo(self.square)
        shape = grid_size(photo.shape[:2], self._longest)
        return photo if shape == photo.shape[:2] else shrink(photo, *shape)

    def mask(self, mask: np.ndarray) -> np.ndarray:
        if not (self.square or self._longest):
            return mask
        levels = mask * np.uint8(255)
        if self.square:
            return Pyramid(levels).coverage(self.square) > 127
        return on_grid(levels, self._longest)

    def truth(self, true: TrueMask) -> Truth:
        foreground = self.mask(true.foreground)
        ignored = None if true.ignored is None else self.mask(true.ignored) & ~foreground
        rewards_empty = self._info.get("rewards_empty", True)
        return Truth(foreground, ignored, self._info["thin_width"], rewards_empty)
