"""A run's models as ONNX files, with what was measured of each."""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from itertools import filterfalse
from os.path import isfile
from pathlib import Path
from typing import Any

import numpy as np

from search.cli.output import say
from search.report.pairs import Grid, read_pair
from search.results.folder import Run
from search.results.models import load_model
from spaces.candidate import resized_shape
from spaces.catalog.compatibility import head_of
from spaces.errors import UserError
from trainables.data.photos.decoding import read_photo
from trainables.inference.camera import with_photo_shape, zoom_notice
from trainables.inference.export.latency import THREADS, latency_ms
from trainables.inference.export.model import OnnxModel
from trainables.inference.export.whole_photo import Form, Shape, stretched
from trainables.inference.predictor import Predictor
from trainables.metrics.definitions import DEFINITIONS
from trainables.metrics.scoring import Scores, mean_scores, score
from trainables.models.cost.flops import count

Record = dict[str, Any]

FLOAT = "float_"  # Before a key of an int8 file's record: the same figure in float32.
CALIBRATION_PHOTOS = 16
CLOSE_IOU = 0.99
MOST_MEGAPIXELS = 200


@dataclass(frozen=True)
class Exporter:
    """The options of `segfront export`. With `mixed`, a model skips one that it has no use for."""

    run: Run
    size: Shape | None = None
    uint8: bool = False
    int8: bool = False
    zoom: float | None = None
    image: Path | None = None
    recall: float | None = None
    mixed: bool = False

    def __post_init__(self) -> None:
        paths = (row[key] for row in self.run.pairs() for key in ("image", "mask"))
        if self.int8 and (missing := next(filterfalse(isfile, paths), None)):
            raise UserError(
                f"--int8 is calibrated and scored on the run's photos, and {missing} is not there. "
                "Export on a machine that has the data, or leave out --int8."
            )

    def export(self, trial: int, path: Path) -> Record:
        predictor = self._predictor(trial)
        int8 = self.int8 and self._has_weights(predictor)
        photo = self._photo(predictor)
        say(f"Exporting trial {trial}...")
        form = Form(photo.shape[:2], fixed=bool(self.size), uint8=self.uint8, int8=int8)
        model = OnnxModel.convert(predictor, form, photo)
        record = self._described(model, path) | _measured(model, photo)
        if (iou := record["iou_with_predict"]) is not None and iou < CLOSE_IOU:
            say(
                f"Warning: on that photo, the file's mask and predict's agree at an IoU of only "
                f"{iou:.3f}. If the photo is large, that is because predict works in tiles and "
                "the file does not. Check the file's masks before you rely on them."
            )
        if int8:
            model, compared = self._in_int8(model, photo, record)
            record |= compared
        with self.run.model_path(trial).open("rb") as weights:
            model.write(
                path, {"weights_sha256": hashlib.file_digest(weights, "sha256").hexdigest()}
            )
        return record

    def _predictor(self, trial: int) -> Predictor:
        predictor, zoom = load_model(self.run, trial), self.zoom
        if self.mixed and zoom and predictor.card.architecture.scale is None:
            say(f"Trial {trial} sees every photo as a square, so it needs no zoom.")
            zoom = None
        predictor = with_photo_shape(predictor, self._photos("train"))
        return predictor.tuned(recall=self.recall, zoom=zoom)

    def _has_weights(self, predictor: Predictor) -> bool:
        if head_of(predictor.card.architecture).trains:
            return True
        cause = f"Trial {predictor.card.trial_id} is an index, with no weights to quantise."
        if not self.mixed:
            raise UserError(f"{cause} Leave out --int8.")
        say(f"{cause} It stays in float32.")
        return False

    def _photos(self, split: str) -> list[Path]:
        return [Path(row["image"]) for row in self.run.pairs() if row["split"] == split]

    @cached_property
    def _checked_on(self) -> Path:
        """`image`, a photo of the run, or a stock photo where the run came without its data."""
        own = (path for split in ("val", "test", "train") for path in self._photos(split))
        # Unlike Path.is_file, isfile is False in another user's folder.
        if found := self.image or next(filter(isfile, own), None):
            return found
        say(
            "The run's photos are not on this machine, so the check uses a sample photo of "
            "scikit-image's. Give --image to use one of yours."
        )
        return Path(str(files("skimage.data") / "astronaut.png"))

    def _photo(self, predictor: Predictor) -> np.ndarray:
        """The check's photo, at the size that the file will meet."""
        photo = read_photo(self._checked_on, predictor.card.intensity)
        shape = photo.shape[:2]
        if not self.image:
            shape = resized_shape(predictor.card.photo_shape or shape, 1 / (self.zoom or 1))
        shape = self.size or shape
        if math.prod(shape) > MOST_MEGAPIXELS * 1e6:
            raise UserError(
                f"A file takes a photo in one piece, and {shape[1]}x{shape[0]} is above "
                f"{MOST_MEGAPIXELS} megapixels. Give a smaller --size, or use `segfront predict`."
            )
        if notice := zoom_notice(predictor, [shape]):
            say(notice)
        return stretched(photo, shape)

    def _described(self, model: OnnxModel, path: Path) -> Record:
        predictor, architecture, shape = model.predictor, model.architecture, model.form.shape
        return {
            "file": str(path),
            "trial_id": predictor.card.trial_id,
            "resolution": architecture.resolution,
            "scale": architecture.scale,
            "threshold": predictor.threshold,
            "input_size": model.photo_size if model.form.fixed else "any",
            "opset": model.opset,
            "checked_on": str(self._checked_on),
            "largest_difference": model.largest_difference,
            "photo_size": model.photo_size,
            "gflops": count(architecture, shape).gflops,
            "threads": THREADS,
            "latency_ms": latency_ms(architecture, shape),
        }

    def _in_int8(
        self, model: OnnxModel, photo: np.ndarray, record: Record
    ) -> tuple[OnnxModel, Record]:
        """The quantised model, and its figures with those of the float32 `record`."""
        training, card = self._photos("train"), model.predictor.card
        chosen = training[:: math.ceil(len(training) / CALIBRATION_PHOTOS)]
        say(f"Calibrating on {len(chosen)} training photos...")
        quantised = model.in_int8(read_photo(path, card.intensity) for path in chosen)
        own = _measured(quantised, photo)
        scores = self._scores(model, quantised)
        before, own = {key: record[key] for key in own} | scores[0], own | scores[1]
        if own["file_ms"] > before["file_ms"]:
            say(
                f"Warning: on this CPU, trial {card.trial_id} is slower in int8 than in float32: "
                f"{own['file_ms']:.3g} ms against {before['file_ms']:.3g}. Time both on the device."
            )
        return quantised, own | {FLOAT + key: value for key, value in before.items()}

    def _scores(self, *models: OnnxModel) -> list[Scores]:
        """Each model's mean IoU and objectives, but for those of a plugin that was not given."""
        split, grid, rows = self.run.judged_on, Grid(self.run), []
        pairs = [pair for pair in self.run.pairs() if pair["split"] == split]
        wanted = dict.fromkeys([*self.run.info["objectives"], "iou"])
        names = [name for name in wanted if name in DEFINITIONS]
        say(f"Scoring on the {len(pairs):,} photos of the {split} split...")
        for pair in pairs:
            photo, true = read_pair(self.run, pair)
            truth, masks = grid.truth(true), (model.mask_of_run_photo(photo) for model in models)
            rows.append([score(truth, grid.mask(mask), names) for mask in masks])
        means = map(mean_scores, zip(*rows, strict=True))
        return [{f"{split}_{name}": value for name, value in own.items()} for own in means]


def _measured(model: OnnxModel, photo: np.ndarray) -> Record:
    return {
        "file_ms": model.file_ms(photo),
        "size_mb": len(model.graph) / 1e6,
        "iou_with_predict": model.iou_with_predict(photo),
    }
