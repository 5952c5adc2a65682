"""Scoring a folder of predicted masks against a folder of true ones."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from spaces.data_options import Values
from spaces.errors import UserError
from trainables.data.cache.index import open_index
from trainables.data.listing import names_of, some
from trainables.data.mask_values import WHITE, parse_value, shade_of
from trainables.data.masks import reading_of
from trainables.data.mixed import masks_among
from trainables.data.pairing import pair_files
from trainables.data.parallel import Say, each
from trainables.data.reading import MaskReading
from trainables.data.resize import on_grid
from trainables.data.runs import read_runs
from trainables.data.scan import MaskFacts, Source, identify, mask_facts, scan_masks
from trainables.metrics.scoring import Scores, Truth, score
from trainables.outputs import list_masks

_FEW_VALUES = 32  # A photo has more, even in grey.


def score_folders(
    predictions: Path,
    truth: Path,
    names: Sequence[str],
    say: Say,
    thin_width: int = 5,
    foreground: Values = None,
    ignore: Values = None,
    eval_size: int | None = None,
) -> dict[str, Scores]:
    """The scores of each prediction that has a true mask. Either path may also be one file."""
    pairs, all_truth = pair_masks(predictions, truth, say)
    predicted = [prediction for prediction, _ in pairs]
    # The whole truth decides its reading, as in a run: the test masks alone may lack a class.
    true_reading = _truth_reading(all_truth, foreground, ignore, say)
    say(f"Truth: {true_reading.describe()}.")
    predicted_reading = _prediction_reading(predicted, foreground, ignore, say)
    say(f"Predictions: {predicted_reading.describe()}.")

    def scored(pair: tuple[Path, Path]) -> Scores:
        guess, true = map(read_runs, pair)
        mask = guess.paint(predicted_reading.classify(guess.codes)[0])
        wanted, ignored = true_reading.classify(true.codes)
        true_mask = true.paint(wanted)
        if mask.shape != true_mask.shape:
            raise _size_error(pair, mask.shape, true_mask.shape)
        left_out = on_grid(true.paint(ignored), eval_size) if ignored.any() else None
        prepared = Truth(on_grid(true_mask, eval_size), left_out, thin_width)
        return score(prepared, on_grid(mask, eval_size), names)

    return dict(zip(names_of(predicted), each(scored, pairs, "Scoring", say), strict=True))


def pair_masks(
    predictions: Path, truth: Path, say: Say
) -> tuple[list[tuple[Path, Path]], list[Path]]:
    """Each prediction with its true mask, and all the true masks."""
    if predictions.is_file() and truth.is_file():
        return [(predictions, truth)], [truth]
    predicted, true = _listed(predictions), _without_photos(_listed(truth))
    pairs, strays, unscored = pair_files(predicted, true)
    if not pairs:
        raise UserError(
            f"No prediction has one true mask of its name. {predictions} holds "
            f"{some(names_of(predicted), 3)}, and {truth} holds {some(names_of(true), 3)}. "
            "Give the folder of the masks themselves, and name the predictions as they or their "
            "photos are named."
        )
    if strays:
        say(
            f"Warning: {len(strays):,} of {len(predicted):,} predictions are left out, because no "
            f"true mask, or more than one, has their name: {some(strays, 3)}."
        )
    if unscored:
        say(
            f"Scoring {len(pairs):,} of the {len(true):,} true masks. The other {len(unscored):,} "
            f"have no prediction: {some((path.name for path in unscored), 3)}."
        )
    return pairs, true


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
        values = [[len(read_runs(path).codes) for path in pair] for pair in pairs[:3]]
        if any(in_photo > max(2 * in_mask, _FEW_VALUES) for in_photo, in_mask in values):
            paired.update(pairs)
    return [path for path in files if path not in paired]


def _truth_reading(paths: list[Path], foreground: Values, ignore: Values, say: Say) -> MaskReading:
    # The index knows the masks of any run. One that is unreadable fails later, if it is scored.
    with open_index() as index:
        sources = [s for s in identify(paths, index, say).values() if isinstance(s, Source)]
        known = scan_masks(sources, index, say)
    found = [facts for s in sources if isinstance(facts := known[s.digest], MaskFacts)]
    masks = found or [mask_facts(read_runs(paths[0]))]
    if _shades(masks) == {0}:
        say("Warning: every true mask is empty.")
    return reading_of(masks, foreground, ignore, truth=_shades(masks) != {0})


def _prediction_reading(
    paths: list[Path], foreground: Values, ignore: Values, say: Say
) -> MaskReading:
    """Predictions of one class are that class, whatever its value. Others are read as the truth."""
    masks = list(each(lambda path: mask_facts(read_runs(path)), paths, "Reading predictions", say))
    try:
        reading = reading_of(masks, foreground, ignore, truth=False)
    except UserError as error:
        raise UserError(f"The predictions cannot be read as masks. {error}") from None
    shades = set(map(parse_value, reading.clean_values)) or _shades(masks)
    if len(shades - {0}) <= 1 or shades <= {0, 1, WHITE}:
        return reading_of(masks, None, "none", truth=False)
    return reading


def _shades(masks: list[MaskFacts]) -> set[int]:
    return set(shade_of(np.concatenate([mask.tally["code"] for mask in masks])).tolist())


def _size_error(pair: tuple[Path, Path], *shapes: tuple[int, ...]) -> UserError:
    sizes = [f"{width}x{height}" for height, width in shapes]
    advice = "Save the predictions at the size of the truth."
    if shapes[0] == shapes[1][::-1]:
        advice = "One is turned, as when a photo has an EXIF rotation. Save both upright."
    return UserError(f"{pair[0]} is {sizes[0]} but {pair[1]} is {sizes[1]}. {advice}")
