"""Scoring a folder of predicted masks against a folder of true ones."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from spaces.data_options import Values
from spaces.errors import UserError
from trainables.data.cache.index import open_index
from trainables.data.labels.detection import reading_of
from trainables.data.labels.histogram import MaskFacts, mask_facts
from trainables.data.labels.mask_files import read_run_lengths
from trainables.data.labels.reading import MaskReading
from trainables.data.labels.values import NONE, WHITE, parse_value, shade_of
from trainables.data.pairs import names_of
from trainables.data.photos.rasters import read_header
from trainables.data.photos.resize import on_grid
from trainables.data.scan import HashedFile, identify, mask_file, scan_masks
from trainables.inference.true_masks import TrueMask, pair_masks
from trainables.metrics.scoring import Scores, Truth, score
from trainables.parallel import map_with_progress

logger = logging.getLogger(__name__)


def score_folders(
    predictions: Path,
    truth: Path,
    names: Sequence[str],
    thin_width: int = 5,
    foreground: Values = None,
    ignore: Values = None,
    eval_size: int | None = None,
    line_width: int | None = None,
    join: bool = False,
) -> dict[str, Scores]:
    """The scores of each prediction that has a true mask. Either path may also be one file."""
    pairs, all_truth, notes = pair_masks(predictions, truth, line_width, join)
    for note in notes:
        logger.info(note)
    predicted = [prediction for prediction, _ in pairs]
    # The whole truth decides its reading, as in a run: the test masks alone may lack a class.
    command = ["segfront", "score", str(predictions), str(truth)]
    size = read_header(predicted[0])[0]
    true_reading = _truth_reading(all_truth, size, foreground, ignore, command)
    logger.info(f"Truth: {true_reading.describe()}.")
    predicted_reading = prediction_reading(predicted, foreground, ignore)
    logger.info(f"Predictions: {predicted_reading.describe()}.")

    def scored(pair: tuple[Path, TrueMask]) -> Scores:
        prediction, source = pair
        guess = read_run_lengths(prediction)
        mask = guess.paint(predicted_reading.classify(guess)[0])
        true = read_run_lengths(source.path, source.form_at(mask.shape))
        wanted, ignored = true_reading.classify(true)
        true_mask = true.paint(wanted)
        if mask.shape != true_mask.shape:
            raise _size_error((prediction, source.path), mask.shape, true_mask.shape)
        left_out = on_grid(true.paint(ignored), eval_size) if ignored.any() else None
        prepared = Truth(on_grid(true_mask, eval_size), left_out, thin_width)
        return score(prepared, on_grid(mask, eval_size), names)

    return dict(zip(names_of(predicted), map_with_progress(scored, pairs, "Scoring"), strict=True))


def _truth_reading(
    truths: list[TrueMask],
    size: tuple[int, int],
    foreground: Values,
    ignore: Values,
    command: Sequence[str],
) -> MaskReading:
    # The index knows the masks of any run. One that is unreadable fails later, if it is scored.
    with open_index() as index:
        files = identify([truth.path for truth in truths], index)
        sources = [
            mask_file(file, truth.form_at(size))
            for truth in truths
            if isinstance(file := files[truth.path], HashedFile)
        ]
        known = scan_masks(sources, index)
    found = [facts for s in sources if isinstance(facts := known[s.digest], MaskFacts)]
    masks = found or [mask_facts(read_run_lengths(truths[0].path, truths[0].form_at(size)))]
    if _shades(masks) == {0}:
        logger.info("Warning: every true mask is empty.")
    return reading_of(masks, foreground, ignore, _shades(masks) != {0}, command)


def prediction_reading(
    paths: list[Path], foreground: Values, ignore: Values, called: str = "predictions"
) -> MaskReading:
    """Predictions of one class are that class, whatever its value. Others are read as the truth."""
    masks = list(
        map_with_progress(
            lambda path: mask_facts(read_run_lengths(path)), paths, f"Reading {called}"
        )
    )
    try:
        reading = reading_of(masks, foreground, ignore, truth=False)
    except UserError as error:
        raise UserError(f"The {called} cannot be read as masks. {error}") from None
    shades = set(map(parse_value, reading.clean_values)) or _shades(masks)
    if len(shades - {0}) <= 1 or shades <= {0, 1, WHITE}:
        return reading_of(masks, None, NONE, truth=False)
    return reading


def _shades(masks: list[MaskFacts]) -> set[int]:
    return set(shade_of(np.concatenate([mask.histogram["code"] for mask in masks])).tolist())


def _size_error(pair: tuple[Path, Path], *shapes: tuple[int, ...]) -> UserError:
    sizes = [f"{width}x{height}" for height, width in shapes]
    advice = "Save the predictions at the size of the truth."
    if shapes[0] == shapes[1][::-1]:
        advice = "One is turned, as when a photo has an EXIF rotation. Save both upright."
    return UserError(f"{pair[0]} is {sizes[0]} but {pair[1]} is {sizes[1]}. {advice}")
