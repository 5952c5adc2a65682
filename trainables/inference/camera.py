"""Photos of another camera, whose strokes are not as wide as those that a model has learned."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from trainables.data.photos.files import UnreadableImage
from trainables.data.photos.rasters import median_shape, upright_shape
from trainables.inference.predictor import Predictor

# A ratio of sides. Within it, the changes of scale in training have prepared a model.
NOTICED_RATIO = 1.4


def with_photo_shape(predictor: Predictor, training_photos: Sequence[Path]) -> Predictor:
    """A model whose card lacks `photo_shape` gets it from its photos, if they can still be read."""
    if predictor.card.photo_shape is None and training_photos:
        with suppress(UnreadableImage, OSError):
            shape = median_shape(map(upright_shape, training_photos))
            return replace(predictor, card=replace(predictor.card, photo_shape=shape))
    return predictor


def zoom_notice(predictor: Predictor, shapes: Iterable[tuple[int, int]]) -> str | None:
    """Advice, if no zoom is chosen and the median of `shapes` is far from the training photos'."""
    trained, shapes = predictor.card.photo_shape, list(shapes)
    if not (trained and shapes and predictor.card.architecture.scale and predictor.zoom is None):
        return None
    shape = median_shape(shapes)
    # The longer sides, because a camera's video keeps the width of its stills and crops the height.
    zoom = max(trained) / max(shape)
    if abs(math.log(zoom)) < math.log(NOTICED_RATIO):
        return None
    return (
        f"Warning: the model was trained on photos of {trained[1]}x{trained[0]}, and these are "
        f"{shape[1]}x{shape[0]}. If they show as much of the scene, their strokes are "
        f"{'narrower' if zoom > 1 else 'wider'} than it has learned: give --zoom {zoom:.2g}. "
        "If a pixel covers as much as before, --zoom 1 says so."
    )
