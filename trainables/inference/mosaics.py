"""The mask of a GeoTIFF, in its place. A large one is read and written window by window."""

import logging
import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from spaces.candidate import resized_shape
from spaces.catalog.compatibility import head_of
from trainables.data.photos.files import MAX_PIXELS, UnreadableImage
from trainables.data.photos.geotiff import BLOCK, Mosaic, open_mosaic
from trainables.data.photos.intensity import Ranges, describe, kind_of
from trainables.data.photos.overlays import tinted
from trainables.data.photos.windows import Reader, Shape, Window, grown, resized, windows_of
from trainables.inference.outputs import MASKS, OVERLAYS, PROBABILITIES, OutputFolder
from trainables.inference.predictor import Predictor, probability_bytes
from trainables.inference.tiles import can_be_tiled, margin_of

logger = logging.getLogger(__name__)

WHOLE_PIXELS = 2**24  # A mosaic up to this size is held in memory, as a photo is.
LARGEST_MIN_AREA = 2000  # A speck can be as long as its area, and must fit in a window's margin.
_LARGEST_SIDE = 3072


def windows_for(predictor: Predictor, shape: Shape) -> list[Window]:
    """Each is about a tile to the network, and is made of whole blocks of the written files."""
    if _is_held_whole(predictor, shape):
        return windows_of(shape, max(shape))
    side = min(predictor.tile / predictor.sizes[-1], _LARGEST_SIDE)
    return windows_of(shape, math.ceil(side / BLOCK) * BLOCK)


def predict_mosaic(
    predictor: Predictor,
    path: Path,
    folder: OutputFolder,
    names: Mapping[str, Path],
    advance: Callable[[], None],
) -> None:
    """Write the files of `names`, and call `advance` after each window."""
    with open_mosaic(path) as mosaic, ExitStack() as stack:
        intensity = predictor.card.intensity
        if _is_held_whole(predictor, mosaic.shape):
            logits_of = _whole_logits(predictor, mosaic)
        else:
            intensity = _with_range_for(mosaic, intensity or {})
            logits_of = _windowed_logits(predictor, mosaic, intensity)
        writers = {}
        for kind, name in names.items():
            partial = stack.enter_context(folder.writing(name))
            bands = 3 if kind == OVERLAYS else 1
            writers[kind] = stack.enter_context(mosaic.writing(partial, bands))
        for window in windows_for(predictor, mosaic.shape):
            outer, inner = grown(window, predictor.close + predictor.min_area, mosaic.shape)
            around = mosaic.has_data(outer)
            has_data, logits = around[inner], np.full(around.shape, -np.inf, np.float32)
            if has_data.any():
                np.copyto(logits, logits_of(outer), where=around)
            mask = (predictor.decide(logits)[inner] & has_data).view(np.uint8) * np.uint8(255)
            writers[MASKS](window, mask, has_data)
            if PROBABILITIES in writers:
                writers[PROBABILITIES](window, probability_bytes(logits[inner]), has_data)
            if OVERLAYS in writers:
                writers[OVERLAYS](window, tinted(mosaic.read(window, intensity), mask), has_data)
            advance()


def _is_held_whole(predictor: Predictor, shape: Shape) -> bool:
    return math.prod(shape) <= WHOLE_PIXELS or not can_be_tiled(predictor.card.architecture)


def _whole_logits(predictor: Predictor, mosaic: Mosaic) -> Reader:
    if math.prod(mosaic.shape) > MAX_PIXELS:
        raise UnreadableImage(
            mosaic.path,
            f"has more than {MAX_PIXELS:,} pixels, and this model sees a photo only as a whole. "
            "Choose a network that has a `scale` with --trial, or cut the mosaic into tiles.",
        )
    return lambda window: predictor.logits(mosaic.read(window, predictor.card.intensity))


def _windowed_logits(predictor: Predictor, mosaic: Mosaic, intensity: Ranges) -> Reader:
    """`Predictor.logits`, step for step, for any window of the mosaic."""
    if predictor.min_area > LARGEST_MIN_AREA:
        raise UnreadableImage(
            mosaic.path,
            f"is predicted in windows, for which --min-area is at most {LARGEST_MIN_AREA:,}.",
        )
    architecture = predictor.card.architecture
    margin, multiple = margin_of(architecture), head_of(architecture).multiple
    finest = resized_shape(mosaic.shape, predictor.sizes[-1])

    def network_at(shape: Shape) -> Reader:
        photo = resized(lambda part: mosaic.read(part, intensity), mosaic.shape, shape, True)

        def logits(window: Window) -> np.ndarray:
            outer, inner = grown(window, margin, shape, multiple)
            pixels = np.rint(photo(outer)).astype(np.uint8, order="C")
            return predictor.network(pixels[None])[0][inner]

        return resized(logits, shape, finest)

    each = [network_at(resized_shape(mosaic.shape, size)) for size in predictor.sizes]
    return resized(lambda part: np.mean([own(part) for own in each], axis=0), finest, mosaic.shape)


def _with_range_for(mosaic: Mosaic, intensity: Ranges) -> Ranges:
    """One range for all windows, where the model has none for such samples."""
    if mosaic.samples == np.uint8 or kind_of(mosaic.samples) in intensity:
        return intensity
    if added := mosaic.ranges():
        logger.info(f"The model was trained on photos of another depth. Scaling {describe(added)}.")
    return {**intensity, **added}
