"""Masks for folders of any size, in constant memory."""

import logging
import math
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from trainables.data.photos.decoding import ranges_beyond, read_photo
from trainables.data.photos.files import UnreadableImage
from trainables.data.photos.intensity import describe
from trainables.data.photos.overlays import overlay_suffix, tinted
from trainables.data.photos.rasters import read_header
from trainables.data.photos.resize import to_grid
from trainables.inference.outputs import OVERLAYS, PROBABILITIES, OutputFolder, Written
from trainables.inference.predictor import Location, Predictor, sigmoid
from trainables.parallel import threaded_map, usable_cores

logger = logging.getLogger(__name__)

_BATCH_PIXELS = 2**18  # On a CPU, larger batches fall out of the cache and are no faster.
_LARGEST_BATCH = 8
_HUGE_PIXELS = 30e6  # Such photos take turns, as each needs up to 2 GB.


def predict_folder(
    predictor: Predictor,
    inputs: Location | Iterable[Location],
    out: Location,
    *,
    below: Path | None = None,
    overlays: bool = False,
    probabilities: bool = False,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Written:
    """Write a 0/255 PNG to `out` for each photo in `inputs`, which are folders or files.

    Subfolders are kept, from each folder given or else from `below`. A photo that cannot be read
    does not stop the others; the error at the end names each.
    """
    folder = OutputFolder(Path(out), "predict")
    given = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    names = folder.mask_names(map(Path, given), below)
    predictor = _with_ranges_for(list(names), predictor)

    def targets(photo: Path) -> dict[str, Path]:
        name = names[photo]
        extras = {
            OVERLAYS: overlays and overlay_suffix(_size(photo)),
            PROBABILITIES: probabilities and ".png",
        }
        return {"mask": name} | {k: k / name.with_suffix(end) for k, end in extras.items() if end}

    folder.check(names, [(photo, name) for photo in names for name in targets(photo).values()])

    def write(photo: Path, logits: np.ndarray) -> None:
        files = targets(photo)
        mask = predictor.decide(logits).view(np.uint8) * np.uint8(255)
        folder.write(files["mask"], mask)
        if probabilities:
            folder.write(files[PROBABILITIES], cv2.convertScaleAbs(sigmoid(logits), alpha=255))
        del logits  # Of a huge photo, these are as large as the decoder's buffers.
        if overlays:
            folder.write(files[OVERLAYS], tinted(read_photo(photo, predictor.card.intensity), mask))

    huge_turn = threading.Lock()

    def predict_batch(photos: list[Path]) -> list[str]:
        with (
            huge_turn
            if any(math.prod(_size(photo)) > _HUGE_PIXELS for photo in photos)
            else nullcontext()
        ):
            return predict_together(photos)

    def predict_together(photos: list[Path]) -> list[str]:
        inputs, sizes, failures = [], {}, []
        for photo in photos:
            try:
                own, sizes[photo] = predictor.read(photo)
            except (UnreadableImage, OSError) as error:
                failures.append(str(error))
            else:
                inputs.append(own)
        outputs = network.submit(predictor.forward, inputs).result() if inputs else []
        for photo, size in sizes.items():
            inputs.pop(0).clear()
            write(photo, to_grid(outputs.pop(0), size))
        return failures

    side = predictor.sizes[-1]  # Only squares can share a batch.
    size = min(max(_BATCH_PIXELS // side**2, 1), _LARGEST_BATCH) if isinstance(side, int) else 1
    photos, failures = list(names), []
    batches = [photos[start : start + size] for start in range(0, len(photos), size)]
    # Batches are decoded and written on all cores, and take turns at the network.
    with ThreadPoolExecutor(1) as network:
        for number, failed in enumerate(threaded_map(predict_batch, batches, usable_cores()), 1):
            failures += failed
            progress(min(number * size, len(photos)), len(photos))
    return folder.conclude(names, failures)


def _with_ranges_for(photos: list[Path], predictor: Predictor) -> Predictor:
    """Photos of a depth that the model never saw are scaled alike, not each by itself."""
    stored = predictor.card.intensity
    if stored is None or not (added := ranges_beyond(stored, photos)):
        return predictor
    logger.info(f"The model was trained on photos of another depth. Scaling {describe(added)}.")
    return replace(predictor, card=replace(predictor.card, intensity={**stored, **added}))


def _size(photo: Path) -> tuple[int, int]:
    try:
        return read_header(photo)[0]
    except (UnreadableImage, OSError):  # That is reported when it is decoded.
        return 0, 0
