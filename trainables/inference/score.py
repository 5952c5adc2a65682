"""Scoring a folder of predicted masks against a folder of true ones."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from spaces.data_options import Values
from spaces.errors import UserError
from trainables.data.cache.index import open_index
from trainables.data.discovery.mixed_folders import masks_among
from trainables.data.discovery.pairing import pair_files
from trainables.data.labels.detection import reading_of
from trainables.data.labels.reading import MaskReading
from trainables.data.labels.run_lengths import read_run_lengths
from trainables.data.labels.values import WHITE, parse_value, shade_of
from trainables.data.pairs import excerpt, names_of
from trainables.data.photos.resize import on_grid
from trainables.data.scan import HashedFile, MaskFacts, identify, mask_facts, scan_masks
from trainables.inference.outputs import list_masks
from trainables.metrics.scoring import Scores, Truth, score
from trainables.parallel import map_with_progress

logger = logging.getLogger(__name__)

_FEW_VALUES = 32  # A photo has more, even in grey.


def score_folders(
    predictions: Path,
    truth: Path,
    names: Sequence[str],
    thin_width: int = 5,
    foreground: Values = None,
    ignore: Values = None,
    eval_size: int | None = None,
) -> dict[str, Scores]:
    """The scores of each prediction that has a true mask. Either path may also be one file."""
    pairs, all_truth, notes = pair_masks(predictions, truth)
    for note in notes:
        logger.info(note)
    predicted = [prediction for prediction, _ in pairs]
    # The whole truth decides its reading, as in a run: the test masks alone may lack a class.
    true_reading = _truth_reading(all_truth, foreground, ignore)
    logger.info(f"Truth: {true_reading.describe()}.")
    predicted_reading = _prediction_reading(predicted, foreground, ignore)
    logger.info(f"Predictions: {predicted_reading.describe()}.")

    def scored(pair: tuple[Path, Path]) -> Scores:
        guess, true = map(read_run_lengths, pair)
        mask = guess.paint(predicted_reading.classify(guess.codes)[0])
        wanted, ignored = true_reading.classify(true.codes)
        true_mask = true.paint(wanted)
        if mask.shape != true_mask.shape:
            raise _size_error(pair, mask.shape, true_mask.shape)
        left_out = on_grid(true.paint(ignored), eval_size) if ignored.any() else None
        prepared = Truth(on_grid(true_mask, eval_size), left_out, thin_width)
        return score(prepared, on_grid(mask, eval_size), names)

    return dict(zip(names_of(predicted), map_with_progress(scored, pairs, "Scoring"), strict=True))


def pair_masks(
    predictions: Path, truth: Path
) -> tuple[list[tuple[Path, Path]], list[Path], list[str]]:
    """Each prediction with its true mask, all the true masks, and notes on what is left over."""
    if predictions.is_file() and truth.is_file():
        return [(predictions, truth)], [truth], []
    predicted, true = _listed(predictions), _without_photos(_listed(truth))
    pairs, strays, unscored = pair_files(predicted, true)
    if not pairs:
        raise UserError(
            f"No prediction has one true mask of its name. {predictions} holds "
            f"{excerpt(names_of(predicted), 3)}, and {truth} holds {excerpt(names_of(true), 3)}. "
            "Give the folder of the masks themselves, and name the predictions as they or their "
            "photos are named."
        )
    notes = []
    if strays:
        notes.append(
            f"Warning: {len(strays):,} of {len(predicted):,} predictions are left out, because no "
            f"true mask, or more than one, has their name: {excerpt(strays, 3)}."
        )
    if unscored:
        notes.append(
            f"Scoring {len(pairs):,} of the {len(true):,} true masks. The other {len(unscored):,} "
            f"have no prediction: {excerpt((path.name for path in unscored), 3)}."
        )
    return pairs, true, notes


def _listed(path: Path) -> list[Path]:
    if not (masks := [path] if path.is_file() else list_masks(path)):
        raise UserError(f"{path} holds no masks (PNG, TIFF, BMP, GIF, JPEG, WebP or PPM).")
    return masks


def _without_photos(files: list[Path]) -> list[Path]:
    """Where photos lie beside their masks, a prediction's name would fit the photo best."""
    photos, kinds = masks_among(files)
    paired: dict[Path, Path] = {}
    for masks in kinds.values():
        pairs = pair_files(photos, masks)[0]
        # By name alone, the mask a.png would pass for the photo of the mask a_flipped.png.
        values = [[len(read_run_lengths(path).codes) for path in pair] for pair in pairs[:3]]
        if any(in_photo > max(2 * in_mask, _FEW_VALUES) for in_photo, in_mask in values):
            paired.update(pairs)
    return [path for path in files if path not in paired]


def _truth_reading(paths: list[Path], foreground: Values, ignore: Values) -> MaskReading:
    # The index knows the masks of any run. One that is unreadable fails later, if it is scored.
    with open_index() as index:
        sources = [s for s in identify(paths, index).values() if isinstance(s, HashedFile)]
        known = scan_masks(sources, index)
    found = [facts for s in sources if isinstance(facts := known[s.digest], MaskFacts)]
    masks = found or [mask_facts(read_run_lengths(paths[0]))]
    if _shades(masks) == {0}:
        logger.info("Warning: every true mask is empty.")
    return reading_of(masks, foreground, ignore, truth=_shades(masks) != {0})


def _prediction_reading(paths: list[Path], foreground: Values, ignore: Values) -> MaskReading:
    """Predictions of one class are that class, whatever its value. Others are read as the truth."""
    masks = list(
        map_with_progress(
            lambda path: mask_facts(read_run_lengths(path)), paths, "Reading predictions"
        )
    )
    try:
        reading = reading_of(masks, foreground, ignore, truth=False)
    except UserError as error:
        raise UserError(f"The predictions cannot be read as masks. {error}") from None
    shades = set(map(parse_value, reading.clean_values)) or _shades(masks)
    if len(shades - {0}) <= 1 or shades <= {0, 1, WHITE}:
        return reading_of(masks, None, "none", truth=False)
    return reading


def _shades(masks: list[MaskFacts]) -> set[int]:
    return set(shade_of(np.concatenate([mask.histogram["code"] for mask in masks])).tolist())


def _size_error(pair: tuple[Path, Path], *shapes: tuple[int, ...]) -> UserError:
    sizes = [f"{width}x{height}" for height, width in shapes]
    advice = "Save the predictions at the size of the truth."
    if shapes[0] == shapes[1][::-1]:
        advice = "One is turned, as when a photo has an EXIF rotation. Save both upright."
    return UserError(f"{pair[0]} is {sizes[0]} but {pair[1]} is {sizes[1]}. {advice}")
