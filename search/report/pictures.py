"""A few photos at their own size, with their true masks and those of the models and baselines."""

import base64
import io
import math
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageColor

from search.report.edits import edited_pairs
from search.report.findings import Findings, Row
from search.report.pairs import Grid, TrueMask, read_pair
from search.results.baselines import Baseline
from search.results.models import load_model
from search.results.naming import counted, score_text
from search.results.query import identifier, scan
from spaces.errors import SegfrontError
from trainables.baselines.filters import Filter
from trainables.data.pairs import excerpt
from trainables.data.photos.resize import to_grid

if TYPE_CHECKING:
    from trainables.inference.predictor import Inputs

# The page adds the two masks' colours up, so a hit is white. Orange and blue stay apart for every
# common kind of colour blindness.
TRUE_COLOUR, PREDICTED_COLOUR = "#ff9500", "#1e82ff"
WORST_CASES = 3
PHOTO_PIXELS, PHOTO_BYTES = 26e6, 3e6  # Of all the photos. The first two are shown regardless.
LONGEST_SIDE = 5000  # Of a larger photo, a part is shown: phones refuse very large images.
MOST_MODELS = 60
SECONDS = 20
SECONDS_A_GFLOP = 0.03  # Roughly, on one core. So no huge model starts at the last moment.


@dataclass(frozen=True)
class Picture:
    """A photo and its masks as data URIs. `masks` and `scores` are by trial or baseline."""

    case: str
    name: str
    width: int
    height: int
    photo: str
    truth: str
    masks: dict[int, str] = field(default_factory=dict)
    scores: dict[int, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Gallery:
    """`notes` say what was left out of all, and `faults` why a model was."""

    part: str = "val"
    photos: list[Picture] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    faults: dict[int, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Case:
    picture: Picture
    pair: Row
    pixels: np.ndarray
    truth: TrueMask
    window: tuple[slice, slice]
    inputs: "dict[tuple, Inputs]" = field(default_factory=dict)  # Models share sizes.


def draw_gallery(found: Findings, seconds: float = SECONDS, room: float = math.inf) -> Gallery:
    """The pick and the trials asked for are drawn; others within `seconds` and `room` bytes."""
    end, run, models = time.monotonic() + seconds, found.run, found.by_interest()
    if not (models and found.pick):
        return Gallery(notes=["There are no pictures until a completed trial has weights."])
    # Under cross-validation a saved model has trained on most of the validation images.
    splits = set(run.split["split"].to_pylist())
    has_val = "val" in splits and not run.info["settings"].get("folds")
    gallery = Gallery("test" if "test" in splits and not has_val else "val")
    ids = [row["trial_id"] for row in models[: max(MOST_MODELS, len(found.asked))]]
    needed = {found.pick.trial_id, *(row["trial_id"] for row in found.asked)}
    ids[len(needed) + 1 : 0] = [own.number for own in reversed(run.baselines)]
    scores = _image_scores(found, gallery.part, ids)
    cases = _read_cases(found, gallery, scores)
    size = sum(len(case.picture.photo) + len(case.picture.truth) for case in cases)
    gflops = {row["trial_id"]: row["gflops"] for row in models}
    for number in ids if cases else ():
        expected = SECONDS_A_GFLOP * gflops.get(number, 0) * len(cases)
        if number not in needed and (time.monotonic() + expected > end or size > room):
            continue
        try:
            masks = _masks_of(found, number, cases)
        except (SegfrontError, OSError) as error:
            gallery.faults[number] = str(error)
            continue
        size += sum(map(len, masks))
        if number in needed or size <= room:
            for case, mask in zip(cases, masks, strict=True):
                case.picture.masks[number] = mask
                case.picture.scores[number] = score_text(scores[case.pair["image"]].get(number))
    gallery.photos.extend(case.picture for case in cases)
    return gallery


def choose_cases(merits: dict[str, dict[int, float]], trials: list[int]) -> dict[str, str]:
    """Label the images to show, most telling first, given each image's merit under each trial."""
    ranked = sorted(merits, key=lambda image: (-fmean(merits[image].values()), image))
    if not ranked:
        return {}
    labels = {ranked[(len(ranked) - 1) // 2]: "Typical"}
    labels.setdefault(ranked[-1], "Hardest")
    labels.setdefault(ranked[0], "Easiest")
    # An image that only one model fails on would not be among the worst on average.
    worst_for = defaultdict(list)
    for trial in trials:
        scored = [image for image in reversed(ranked) if trial in merits[image]]
        if scored:
            worst_for[min(scored, key=lambda image: merits[image][trial])].append(trial)
    worst = [ranked[-1], *sorted(worst_for, key=lambda image: -len(worst_for[image]))]
    for image in list(dict.fromkeys([*worst, *reversed(ranked)]))[:WORST_CASES]:
        labels.setdefault(
            image, f"Hardest for #{worst_for[image][0]}" if worst_for[image] else "Hard"
        )
    return labels


def _masks_of(found: Findings, number: int, cases: list[_Case]) -> list[str]:
    if number < 0:
        baseline = found.run.baselines[-1 - number]
        masks = (_baseline_mask(baseline, Grid(found.run), case) for case in cases)
    else:
        model = load_model(found.run, number)
        for case in cases:
            if model.sizes not in case.inputs:
                case.inputs[model.sizes] = model.read(case.pixels)[0]
        logits = (model.forward([case.inputs[model.sizes]])[0] for case in cases)
        sized = zip(logits, (case.truth.foreground.shape for case in cases), strict=True)
        masks = (model.decide(to_grid(own, shape)) for own, shape in sized)
    return [
        _layer(mask if case.truth.ignored is None else mask & ~case.truth.ignored, case.window)
        for mask, case in zip(masks, cases, strict=True)
    ]


def _baseline_mask(baseline: Baseline, grid: Grid, case: _Case) -> np.ndarray:
    if not baseline.label.filter:
        return np.asarray(Image.open(io.BytesIO(baseline.mask_file(case.pair["name"]))))
    mask = Filter(**baseline.label.filter).mask(grid.photo(case.pixels))
    height, width = case.truth.foreground.shape
    return mask if mask.shape == (height, width) else to_grid(mask, (height, width)) > 0.5


def _image_scores(found: Findings, part: str, ids: list[int]) -> dict[str, dict[int, float]]:
    rows = scan(
        found.run.path,
        f"""SELECT image, trial_id, avg({identifier(found.metrics[0].name)}) AS score FROM images
        WHERE split = '{part}' AND trial_id IN ({", ".join(map(str, ids))})
        GROUP BY image, trial_id HAVING score IS NOT NULL""",
        found.run.baselines,
    )
    scores: dict[str, dict[int, float]] = defaultdict(dict)
    for row in rows.to_pylist():
        scores[row["image"]][row["trial_id"]] = row["score"]
    return scores


def _read_cases(
    found: Findings, gallery: Gallery, scores: dict[str, dict[int, float]]
) -> list[_Case]:
    metric, ids = found.metrics[0], [row["trial_id"] for row in found.featured()]
    pairs = {pair["image"]: pair for pair in found.run.pairs() if pair["split"] == gallery.part}
    edited = set(edited_pairs(found.run, list(pairs.values())))
    if edited:
        gallery.notes.append(
            f"{len(edited):,} of these photos or masks were edited after the search, and are left "
            f"out: {excerpt(sorted(edited), 3)}. All scores are of the files as they were."
        )
    merits = {
        image: own
        for image, pair in pairs.items()
        if pair["name"] not in edited
        and (
            own := {
                trial: metric.sign * scores[image][trial] for trial in ids if trial in scores[image]
            }
        )
    }
    cases: list[_Case] = []
    errors = []
    for image, label in choose_cases(merits, ids).items():
        if not _has_room([case.picture for case in cases]):
            break
        try:
            cases.append(_read_case(found, pairs[image], label))
        except (SegfrontError, OSError) as error:
            errors.append(error)
    if errors:
        which = (
            f"{counted(len(errors), 'photo')} could not be shown"
            if cases
            else "There are no pictures"
        )
        gallery.notes.append(
            f"{which}, because the data cannot be read where the search found it. {errors[0]}"
        )
    elif not (cases or edited):
        gallery.notes.append(f"There are no pictures: no image has a score for {metric.name}.")
    return cases


def _has_room(shown: list[Picture]) -> bool:
    """For one more photo like these."""
    pixels = sum(picture.width * picture.height for picture in shown) / PHOTO_PIXELS
    size = sum(len(picture.photo) for picture in shown) / PHOTO_BYTES
    return len(shown) < 2 or max(pixels, size) * (1 + 1 / len(shown)) <= 1


def _read_case(found: Findings, pair: Row, label: str) -> _Case:
    photo, truth = read_pair(found.run, pair)
    window = _window(truth.foreground)
    shown = Image.fromarray(photo[window])
    name = Path(pair["image"]).name + " (a part of it)" * (
        math.prod(shown.size) < truth.foreground.size
    )
    layer = _layer(truth.foreground, window, TRUE_COLOUR)
    picture = Picture(label, name, *shown.size, _data_uri(shown, "jpeg", quality=85), layer)
    return _Case(picture, pair, photo, truth, window)


def _window(foreground: np.ndarray) -> tuple[slice, slice]:
    """All of a usual photo. Of a huge one, the part around the middle of its foreground."""

    def span(axis: int) -> slice:
        length = foreground.shape[axis]
        if length <= LONGEST_SIDE:
            return slice(None)
        passed = np.count_nonzero(foreground, axis=1 - axis).cumsum()
        middle = int(np.searchsorted(passed, passed[-1] / 2))
        start = min(max(middle - LONGEST_SIDE // 2, 0), length - LONGEST_SIDE)
        return slice(start, start + LONGEST_SIDE)

    return span(0), span(1)


def _layer(mask: np.ndarray, window: tuple[slice, slice], colour: str = PREDICTED_COLOUR) -> str:
    """A PNG of one bit a pixel, which has `colour` where `mask` is set and is else transparent."""
    image = Image.fromarray(mask[window].astype(np.uint8))
    image.putpalette([0, 0, 0, *ImageColor.getrgb(colour)])
    return _data_uri(image, "png", bits=1, transparency=0)


def _data_uri(image: Image.Image, kind: str, **options: int) -> str:
    image.save(encoded := io.BytesIO(), kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"
