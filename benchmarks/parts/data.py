"""Checking a data set and building its cache."""

import json
import os
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
from PIL import Image

from benchmarks.parts.timing import Timing, best_of
from spaces.data_options import DataOptions
from trainables.data.cache.build import Cache
from trainables.data.dataset import check_dataset, load_dataset
from trainables.data.demo import draw_tree
from trainables.data.photos.decoding import read_photo
from trainables.data.photos.resize import Pyramid
from trainables.data.profile import DataProfile
from trainables.parallel import map_with_progress

RESOLUTIONS = (256, 512, 1024)
PHOTOS = 8


def measure(folder: Path) -> Iterator[Timing]:
    large = folder / "large"
    write_large_pairs(large, PHOTOS)
    label = f"{PHOTOS} pairs of 3024x4032 to 256, 512 and 1024, one core"
    with _one_core():
        plain = best_of(lambda: _with_pillow(large), 2)
        cold = min(_timed(lambda: _build(large, RESOLUTIONS), folder / f"cold{i}") for i in (0, 1))
        warm = _timed(lambda: _build(large, RESOLUTIONS), folder / "cold0")
        checked = _timed(lambda: _check(large), folder / "check")
        photos = sorted(large.glob("images/*"))
        squares = best_of(
            lambda: [list(map(Pyramid(read_photo(path)).photo, RESOLUTIONS)) for path in photos], 2
        )
        plain_squares = best_of(lambda: _with_pillow(large, masks=False), 2)
    yield Timing("decoding photos alone", label, squares, "Pillow decode and resize", plain_squares)
    yield Timing("checks and cache, cold", label, cold, "Pillow decode and resize", plain)
    yield Timing("checks and cache, warm", label, warm)
    yield Timing("check", f"{PHOTOS} pairs of 3024x4032, one core", checked)

    for count in (1_500, 15_000):
        small = folder / f"small{count}"
        write_small_pairs(small, count)

        def build(data: Path = small) -> None:
            _build(data, (32,))

        label, cache = f"{count:,} pairs of 48x48", folder / f"cache{count}"
        yield Timing("checks and cache, cold", label, _timed(build, cache))
        warm = _timed(build, cache)
        tracemalloc.start()
        _timed(build, cache)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        yield Timing("checks and cache, warm", label, warm, peak_mb=peak)

    seconds = {}
    for count in (10_000, 100_000):
        write_coco(data := folder / f"coco{count}", count)
        seconds[count] = _timed(partial(load_dataset, DataOptions(data)), folder / f"drawn{count}")
    label = "100,000 polygons on 1,000 photos"
    yield Timing("reading COCO, cold", label, seconds[100_000], "a tenth of both", seconds[10_000])


def write_coco(folder: Path, count: int, each: int = 100) -> None:
    """Thin triangles, `each` on a photo of 256x256."""
    rng = np.random.default_rng(0)
    images = [{"id": key, "file_name": f"{key}.jpg"} for key in range(count // each)]
    for image in images:
        _save(folder / str(image["file_name"]), rng.integers(0, 256, (256, 256, 3), np.uint8))
    triangles = rng.uniform(0, 230, (count, 1, 2)) + np.array([[0, 0], [20, 15], [20, 17]])
    annotations = [
        {"image_id": key // each, "category_id": 1, "segmentation": [points.ravel().tolist()]}
        for key, points in enumerate(triangles.round(2))
    ]
    document = {"images": images, "annotations": annotations}
    document["categories"] = [{"id": 1, "name": "crack"}]
    (folder / "annotations.json").write_text(json.dumps(document))


def write_large_pairs(folder: Path, count: int) -> None:
    """JPEGs of about 2 MB, as the branch paper's are, with grey PNG masks."""

    def write(index: int) -> None:
        rng = np.random.default_rng(index)
        photo, mask = draw_tree(504, rng)
        grain = rng.integers(0, 26, (2016, 1512, 1), np.uint8).repeat(3, axis=2)
        photo = cv2.add(cv2.resize(photo, (3024, 4032)), cv2.resize(grain, (3024, 4032)))
        mask = (cv2.resize(mask, (3024, 4032)) > 127).astype(np.uint8) * 255
        _save(folder / "images" / f"{index}.jpg", photo, quality=85)
        _save(folder / "masks" / f"{index}.png", mask)

    list(map_with_progress(write, range(count), "Drawing photos"))


def write_small_pairs(folder: Path, count: int) -> None:
    rng = np.random.default_rng(0)
    for index in range(count):
        mask = np.zeros((48, 48), np.uint8)
        for start, end in rng.integers(0, 48, (2, 2, 2)).tolist():
            cv2.line(mask, start, end, 255, 2)
        _save(folder / "images" / f"{index}.jpg", rng.integers(0, 256, (48, 48, 3), np.uint8))
        _save(folder / "masks" / f"{index}.png", mask)


def _save(path: Path, pixels: np.ndarray, **options: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    os.utime(path, (1e9, 1e9))  # A file written this second is hashed again on every start.


def _build(data: Path, resolutions: tuple[int, ...]) -> None:
    Cache(load_dataset(DataOptions(data)), None).build(resolutions)


def _check(data: Path) -> None:
    samples, reading, _ = check_dataset(DataOptions(data))
    assert reading is not None
    profile = DataProfile(samples, reading, None)
    profile.thin_survival(RESOLUTIONS, profile.thin_width()[0])


def _with_pillow(data: Path, masks: bool = True) -> None:
    """Decode each file once and resize it to every resolution. Nothing is checked or written."""
    kinds = [("images/*", "RGB", Image.Resampling.BILINEAR), ("masks/*", "L", Image.Resampling.BOX)]
    for pattern, mode, resample in kinds if masks else kinds[:1]:
        for path in data.glob(pattern):
            with Image.open(path) as image:
                full = image if image.mode == mode else image.convert(mode)
                for side in RESOLUTIONS:
                    np.asarray(full.resize((side, side), resample))


def _timed(action: Callable[[], None], cache: Path) -> float:
    with patch.dict(os.environ, SEGFRONT_CACHE=str(cache)):
        return best_of(action, 1)


@contextmanager
def _one_core() -> Iterator[None]:
    cores, threads = os.sched_getaffinity(0), cv2.getNumThreads()
    os.sched_setaffinity(0, {min(cores)})
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
        cv2.setNumThreads(threads)
