"""One saved model as ONNX: built, checked on a photo, timed and written."""

import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from spaces.candidate import Architecture
from spaces.errors import SegfrontError
from trainables.inference.export.check import agreement, check_conversion, mask_of
from trainables.inference.export.files import write_file
from trainables.inference.export.graph import name_of, refusing
from trainables.inference.export.int8 import Windows, quantised
from trainables.inference.export.latency import least_ms
from trainables.inference.export.time_models import open_session
from trainables.inference.export.whole_photo import (
    Form,
    photo_shape_for,
    stretched,
    whole_photo_graph,
    without_seen,
)
from trainables.inference.predictor import Predictor
from trainables.parallel import usable_cores

logger = logging.getLogger(__name__)

# What the network sees in a second check of a file for any size. It is far from the traced shape.
OTHER_SHAPE = (165, 133)


@dataclass(frozen=True)
class OnnxModel:
    predictor: Predictor
    form: Form
    graph: bytes = field(repr=False)
    largest_difference: float | None = None  # From PyTorch's probabilities, before any quantising.

    @classmethod
    def convert(cls, predictor: Predictor, form: Form, photo: np.ndarray) -> "OnnxModel":
        """In float32, and checked on `photo`: uint8 (H, W, 3), of the form's shape."""
        if not form.fixed:
            other = stretched(photo, photo_shape_for(OTHER_SHAPE, predictor))
            with suppress(SegfrontError):
                return cls._checked(predictor, form, [other, photo])
        model = cls._checked(predictor, replace(form, fixed=True), [photo])
        if not form.fixed:
            logger.info(
                f"Warning: {name_of(predictor.card.architecture)} can be exported for one size "
                f"only, so this file takes only photos of {model.photo_size}. For another, give "
                "--size."
            )
        return model

    @classmethod
    def _checked(cls, predictor: Predictor, form: Form, photos: list[np.ndarray]) -> "OnnxModel":
        with refusing(predictor.card.architecture):
            graph = whole_photo_graph(predictor, form)
            session = open_session(graph, usable_cores())
            differences = [check_conversion(session, predictor, form, photo) for photo in photos]
        return cls(predictor, form, without_seen(graph), differences[-1])

    @cached_property
    def session(self) -> Any:
        return open_session(self.graph, usable_cores())

    @property
    def architecture(self) -> Architecture:
        """With the zoom in its scale."""
        own = self.predictor.card.architecture
        return replace(own, scale=self.predictor.sizes[0]) if own.scale else own

    @property
    def opset(self) -> int:
        return int(onnx.load_from_string(self.graph).opset_import[0].version)

    @property
    def photo_size(self) -> str:
        return "{1}x{0}".format(*self.form.shape)

    def in_int8(self, photos: Iterable[np.ndarray]) -> "OnnxModel":
        """Calibrated on these photos of the run."""
        windows = (Windows(photo, self.predictor, self.form) for photo in photos)
        images = (self.form.image(piece) for own in windows for piece in own.pieces)
        with refusing(self.predictor.card.architecture):
            return replace(self, graph=quantised(self.graph, images))

    def mask(self, photo: np.ndarray) -> np.ndarray:
        return mask_of(self.session, self.form, photo, self.predictor.threshold)

    def mask_of_run_photo(self, photo: np.ndarray) -> np.ndarray:
        """For a photo of the training camera and of any size, whichever the file is for."""
        return Windows(photo, self.predictor, self.form).mask(self.mask)

    def iou_with_predict(self, photo: np.ndarray) -> float | None:
        return agreement(self.mask(photo), self.predictor.mask(photo))

    def file_ms(self, photo: np.ndarray) -> float:
        """From the image to the first output, timed as `latency_ms` is."""
        return least_ms(self.graph, self.form.image(photo))

    def write(self, path: Path, more_facts: Mapping[str, object]) -> None:
        card = self.predictor.card
        facts = card.architecture.as_written() | {
            "trial_id": card.trial_id,
            "threshold": self.predictor.threshold,
            "zoom": self.predictor.zoom or 1,
            "photo_size": self.photo_size,
            "input": "the upright photo at its own size, RGB, "
            + ("uint8 (H, W, 3)" if self.form.uint8 else "float32 (1, 3, H, W) from 0 to 1"),
        }
        for kind, (black, white) in (card.intensity or {}).items():
            facts |= {f"{kind}_black": black, f"{kind}_white": white}
        write_file(path, self.graph, facts | dict(more_facts))
