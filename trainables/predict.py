"""Masks for any number of photos, mosaics and videos, in constant memory."""

import logging
import math
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from spaces.errors import UserError
from trainables.data.photos.decoding import ranges_beyond, read_photo
from trainables.data.photos.files import UnreadableImage
from trainables.data.photos.geotiff import mosaic_shape
from trainables.data.photos.intensity import describe
from trainables.data.photos.overlays import overlay_suffix, tinted
from trainables.data.photos.rasters import read_header, upright_shape
from trainables.data.photos.resize import to_grid
from trainables.data.photos.video import VIDEO_NAMES, is_video, open_video
from trainables.inference.camera import zoom_notice
from trainables.inference.mosaics import WHOLE_PIXELS, predict_mosaic, windows_for
from trainables.inference.outputs import MASKS, OVERLAYS, PROBABILITIES, OutputFolder, Written
from trainables.inference.predictor import Location, Predictor, probability_bytes
from trainables.inference.videos import frame_targets, predict_video
from trainables.models.folding import folded
from trainables.parallel import threaded_map, usable_cores

logger = logging.getLogger(__name__)

_BATCH_PIXELS = 2**18  # On a CPU, larger batches fall out of the cache and are no faster.
_LARGEST_BATCH = 8
_HUGE_PIXELS = 30e6  # Such photos take turns, as each needs up to 2 GB.
_SAMPLED_PHOTOS = 16


def predict_folder(
    predictor: Predictor,
    inputs: Location | Iterable[Location],
    out: Location,
    *,
    below: Path | None = None,
    overlays: bool = False,
    probabilities: bool = False,
    smooth: bool = False,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Written:
    """Write a mask of 0 and 255 to `out` for each photo in `inputs`, which are folders or files.

    That is a PNG, a GeoTIFF for a GeoTIFF, and a folder of PNGs for a video, whose masks `smooth`
    steadies over time. Subfolders are kept, from each folder given or else from `below`. A file
    that cannot be read does not stop the others; the error at the end names each. `progress`
    counts photos, frames and windows of mosaics.
    """
    folder = OutputFolder(Path(out), "predict", takes_videos=True)
    given = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    names = folder.mask_names(map(Path, given), below)
    videos = {path: _frames_and_shape(path) for path in names if is_video(path)}
    mosaics = {path: shape for path in names if (shape := mosaic_shape(path))}
    photos = [path for path in names if path not in videos and path not in mosaics]
    if smooth and not videos:
        raise UserError(f"--smooth is for videos ({VIDEO_NAMES}), and none is given.")

    def targets(path: Path) -> dict[str, Path]:
        if path in videos:
            end, overlay = "", ".mp4"
        elif path in mosaics:
            end, overlay = ".tif", ".tif" if overlays else ""
        else:
            end, overlay = ".png", overlay_suffix(_size(path)) if overlays else ""
        own = {MASKS: names[path].with_suffix(end)}
        if overlay:
            own[OVERLAYS] = OVERLAYS / names[path].with_suffix(overlay)
        return own | ({PROBABILITIES: PROBABILITIES / own[MASKS]} if probabilities else {})

    claims = [(path, n) for path in (*photos, *mosaics) for n in targets(path).values()]
    taken = [name for _, name in claims]
    for path in videos:
        own = targets(path)
        claims += [(path, name) for name in (own[OVERLAYS], *frame_targets(folder, own, taken))]
    folder.check(names, claims)

    # A mosaic's size says nothing of its pixels' size.
    shapes = _sampled_shapes(photos) + [shape for frames, shape in videos.values() if frames]
    if notice := zoom_notice(predictor, shapes):
        logger.info(notice)
    held = photos + [path for path, shape in mosaics.items() if math.prod(shape) <= WHOLE_PIXELS]
    predictor = replace(_with_ranges_for(held, predictor), module=folded(predictor.module))

    total = len(photos) + sum(frames for frames, _ in videos.values())
    total += sum(len(windows_for(predictor, shape)) for shape in mosaics.values())
    steps = count(1)

    def advance() -> None:
        done = next(steps)
        progress(done, max(done, total))  # A video's header may understate its frames.

    progress(0, total)
    failures, written = _predict_photos(predictor, photos, folder, targets, advance), {}
    for path in (*mosaics, *videos):
        try:
            if path in mosaics:
                predict_mosaic(predictor, path, folder, targets(path), advance)
            else:
                written[path] = predict_video(
                    predictor, path, folder, targets(path), smooth, advance
                )
        except UnreadableImage as error:
            failures.append(str(error))
    masks = {path: targets(path)[MASKS] for path in names if path not in videos}
    return replace(folder.conclude(masks, failures, len(videos)), videos=written)


def _predict_photos(
    predictor: Predictor,
    photos: list[Path],
    folder: OutputFolder,
    targets: Callable[[Path], Mapping[str, Path]],
    advance: Callable[[], None],
) -> list[str]:
    """Returns what is wrong with each photo that cannot be read."""

    def write(photo: Path, logits: np.ndarray) -> None:
        files = targets(photo)
        mask = predictor.decide(logits).view(np.uint8) * np.uint8(255)
        folder.write_mask(files[MASKS], mask)
        if PROBABILITIES in files:
            folder.write(files[PROBABILITIES], probability_bytes(logits))
        del logits  # Of a huge photo, these are as large as the decoder's buffers.
        if OVERLAYS in files:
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
    batches, failures = [photos[start : start + size] for start in range(0, len(photos), size)], []
    # Batches are decoded and written on all cores, and take turns at the network.
    with ThreadPoolExecutor(1) as network:
        results = threaded_map(predict_batch, batches, usable_cores())
        for batch, failed in zip(batches, results, strict=True):
            failures += failed
            for _ in batch:
                advance()
    return failures


def _with_ranges_for(photos: list[Path], predictor: Predictor) -> Predictor:
    """Photos of a depth that the model never saw are scaled alike, not each by itself."""
    stored = predictor.card.intensity
    if stored is None or not (added := ranges_beyond(stored, photos)):
        return predictor
    logger.info(f"The model was trained on photos of another depth. Scaling {describe(added)}.")
    return replace(predictor, card=replace(predictor.card, intensity={**stored, **added}))


# A file that these three cannot read is reported when it is decoded.


def _size(photo: Path) -> tuple[int, int]:
    with suppress(UnreadableImage, OSError):
        return read_header(photo)[0]
    return 0, 0


def _sampled_shapes(photos: list[Path]) -> list[tuple[int, int]]:
    shapes = []
    for photo in photos[:: 1 + len(photos) // _SAMPLED_PHOTOS]:
        with suppress(UnreadableImage, OSError):
            shapes.append(upright_shape(photo))
    return shapes


def _frames_and_shape(path: Path) -> tuple[int, tuple[int, int]]:
    with suppress(UnreadableImage), open_video(path) as video:
        return max(round(video.seconds * video.rate), 1), next(video.frames()).pixels.shape[:2]
    return 0, (0, 0)
