"""Photos overlaid with what the compared models hit, missed and made up."""

import base64
import io
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from PIL import Image, ImageColor

from search.report.edits import edited_pairs
from search.report.findings import ReportData, Row
from search.results.models import load_model
from search.results.query import identifier, scan
from spaces.errors import SegfrontError, UserError
from trainables.data.labels.detection import read_mask
from trainables.data.labels.reading import MaskReading
from trainables.data.pairs import MaskForm, excerpt
from trainables.data.photos.decoding import read_photo
from trainables.data.photos.files import apply_orientation
from trainables.data.photos.resize import grid_size, on_grid, shrink

if TYPE_CHECKING:
    from trainables.inference.predictor import Predictor

# Apart for every common kind of colour blindness, and from foliage.
OUTCOMES = {"Hit": "#38bdf8", "Missed": "#f43f5e", "False alarm": "#fde047"}
SHADE = (0, 0, 0, 110)  # Dims the rest of the photo.
LONGEST_SIDE = 1024
WORST_CASES = 3


@dataclass(frozen=True)
class Picture:
    """One photo as a data URI, with an overlay and a score for each model of its gallery."""

    case: str
    name: str
    image: str
    aspect: float
    overlays: list[str] = field(default_factory=list)
    scores: list[float | None] = field(default_factory=list)


@dataclass(frozen=True)
class Gallery:
    """`notes` say what was left out, and why."""

    part: str = "val"
    models: list[Row] = field(default_factory=list)
    photos: list[Picture] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Case:
    picture: Picture
    pixels: np.ndarray
    scores: dict[int, float]
    truth: np.ndarray
    counted: np.ndarray


def draw_gallery(found: ReportData) -> Gallery:
    if not found.compared:
        return Gallery(notes=["Left out until a trial has completed."])
    # Under cross-validation a saved model has trained on most of the validation images.
    splits = set(found.run.split["split"].to_pylist())
    has_val = "val" in splits and not found.run.info["settings"].get("folds")
    gallery = Gallery("test" if "test" in splits and not has_val else "val")
    cases = _read_cases(found, gallery)
    for row in found.compared if cases else ():
        trial = row["trial_id"]
        try:
            model = load_model(found.run, trial)
            overlays = [_overlay_of(model, case) for case in cases]
        except (SegfrontError, OSError) as error:
            gallery.notes.append(f"Trial {trial} is left out. {error}")
            continue
        gallery.models.append(row)
        for case, drawn in zip(cases, overlays, strict=True):
            case.picture.overlays.append(drawn)
            case.picture.scores.append(case.scores.get(trial))
    gallery.photos.extend(case.picture for case in cases if gallery.models)
    return gallery


def overlay(truth: np.ndarray, prediction: np.ndarray) -> str:
    """A transparent PNG in the colours of `OUTCOMES`, as a data URI."""
    hit, missed, false_alarm = (ImageColor.getcolor(c, "RGBA") for c in OUTCOMES.values())
    outcomes = truth.view(np.uint8) + 2 * prediction.view(np.uint8)
    if (shape := grid_size(truth.shape, LONGEST_SIDE)) != truth.shape:
        # A pixel shows its commonest outcome. Background counts less, or twigs would vanish.
        shares = [shrink(cv2.inRange(outcomes, code, code), *shape) for code in range(4)]
        shares[0] //= 3
        outcomes = np.argmax(shares, axis=0).astype(np.uint8)
    image = Image.fromarray(outcomes)
    image.putpalette(np.array([SHADE, missed, false_alarm, hit], np.uint8).tobytes(), "RGBA")
    return _data_uri(image, "png")


def _overlay_of(model: "Predictor", case: _Case) -> str:
    return overlay(
        case.truth, model.decide(model.logits(case.pixels, case.truth.shape)) & case.counted
    )


def choose_cases(signed_values: dict[str, dict[int, float]], trials: list[int]) -> dict[str, str]:
    """Label the images to show, best first, given each image's merit under each trial."""
    ranked = sorted(signed_values, key=lambda image: (-fmean(signed_values[image].values()), image))
    if not ranked:
        return {}
    # An image that only one model fails on would not be among the worst on average.
    worst_for = defaultdict(list)
    for trial in trials:
        scored = [image for image in reversed(ranked) if trial in signed_values[image]]
        if scored:
            worst_for[min(scored, key=lambda image: signed_values[image][trial])].append(
                f"#{trial}"
            )
    labels = {ranked[(len(ranked) - 1) // 2]: "Typical", ranked[0]: "Best"}
    worst = [ranked[-1], *sorted(worst_for, key=lambda image: -len(worst_for[image]))]
    for image in list(dict.fromkeys([*worst, *reversed(ranked)]))[:WORST_CASES]:
        if image in worst_for:
            labels[image] = f"Worst for {', '.join(worst_for[image])}"
        labels.setdefault(image, "Hard")
    labels[ranked[-1]] = "Worst on average"
    return {image: labels[image] for image in ranked if image in labels}


def _read_cases(found: ReportData, gallery: Gallery) -> list[_Case]:
    metric, ids = found.metrics[0], [row["trial_id"] for row in found.compared]
    rows = scan(
        found.run.path,
        f"""SELECT image, trial_id, avg({identifier(metric.name)}) AS score FROM images
        WHERE split = '{gallery.part}' AND trial_id IN ({", ".join(map(str, ids))})
        GROUP BY image, trial_id HAVING score IS NOT NULL""",
    )
    scores: dict[str, dict[int, float]] = defaultdict(dict)
    signed_values: dict[str, dict[int, float]] = defaultdict(dict)
    pairs = {pair["image"]: pair for pair in found.run.pairs() if pair["split"] == gallery.part}
    for row in (row for row in rows.to_pylist() if row["image"] in pairs):
        scores[row["image"]][row["trial_id"]] = row["score"]
        signed_values[row["image"]][row["trial_id"]] = metric.sign * row["score"]
    edited = set(edited_pairs(found.run, list(pairs.values())))
    if edited:
        gallery.notes.append(
            f"{len(edited):,} of these photos or masks were edited after the search, and are left "
            f"out: {excerpt(sorted(edited), 3)}. All scores are of the files as they were."
        )
    signed_values = {i: own for i, own in signed_values.items() if pairs[i]["name"] not in edited}
    cases, errors = [], []
    for image, label in choose_cases(signed_values, ids).items():
        try:
            cases.append(_read_case(pairs[image], label, scores[image], found.run.info))
        except (SegfrontError, OSError) as error:
            errors.append(error)
    if errors:
        which = "Some photos are" if cases else "The photos are"
        gallery.notes.append(
            f"{which} left out, because the data cannot be read where the search found it. "
            f"{errors[0]}"
        )
    elif not (cases or edited):
        gallery.notes.append(f"Left out, because no image has a score for {metric.name}.")
    return cases


def _read_case(pair: Row, label: str, scores: dict[int, float], info: dict[str, Any]) -> _Case:
    path = Path(pair["image"])
    photo = read_photo(path, info["data"].get("intensity"))
    reading = MaskReading.from_dict(info["data"]["reading"])
    foreground, ignored = read_mask(
        Path(pair["mask"]), reading, MaskForm.from_json(pair["mask_form"])
    )
    side = info["eval_size"] if isinstance(info["eval_size"], int) else None

    def as_scored(mask: np.ndarray) -> np.ndarray:
        upright = apply_orientation(mask * np.uint8(255), pair["mask_turn"])
        if upright.shape != photo.shape[:2]:
            raise UserError(f"{pair['mask']} no longer has the size of its photo.")
        return on_grid(upright, side)

    truth = as_scored(foreground)
    counted = np.ones_like(truth) if ignored is None else ~as_scored(ignored)
    height, width = grid_size(photo.shape[:2], LONGEST_SIDE)
    small = _data_uri(Image.fromarray(shrink(photo, height, width)), "jpeg")
    return _Case(
        Picture(label, path.name, small, width / height), photo, scores, truth, counted | truth
    )


def _data_uri(image: Image.Image, kind: str) -> str:
    encoded = io.BytesIO()
    image.save(encoded, kind, quality=85)
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"
