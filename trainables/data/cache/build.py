"""Decoding a data set into arrays on disk, which every trial of a node maps into memory."""

import json
import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from spaces.candidate import Size, resized_shape
from trainables.data.cache.arrays import POINT_UNIT, POINTS, Arrays
from trainables.data.cache.index import Index, open_index
from trainables.data.cache.store import (
    Pins,
    check_room,
    digest_of,
    evict,
    is_whole,
    room_bytes,
    writing,
)
from trainables.data.dataset import Dataset
from trainables.data.photos.decoding import read_photo
from trainables.data.photos.intensity import Ranges
from trainables.data.photos.resize import Pyramid, on_grid
from trainables.data.samples import Sample, decode_mask
from trainables.files import cache_folder
from trainables.parallel import map_with_progress

Check = Callable[[], None]


class Cache:
    """A data set's arrays, each made when it is first asked for, and pinned until `close`.

    With no `eval_size`, the truth keeps its full size.
    """

    def __init__(self, dataset: Dataset, eval_size: int | None) -> None:
        self.dataset, self._pins = dataset, Pins()
        samples = dataset.samples
        masks = [[sample.mask.digest, sample.mask_turn] for sample in samples]
        self.arrays = Arrays(
            shapes=tuple(sample.photo_facts.size for sample in samples),
            photo_digest=digest_of([sample.image.digest for sample in samples], dataset.intensity),
            mask_digest=digest_of(masks, dataset.reading.to_dict()),
            planes=2 if dataset.reading.ignore else 1,
            eval_size=eval_size,
            intensity=dataset.intensity,
        )

    def build(self, sizes: Iterable[Size] = (), check: Check = lambda: None) -> "Cache":
        """Make whichever arrays are missing: the truth's, and those of `sizes`.

        `check` is called for each photo, and stops the work by raising.
        """
        arrays, missing, sizes = self.arrays, self._pins.missing, sorted(set(sizes))
        # Another run may evict a file between its writing and its pinning.
        while photos := [size for size in sizes if missing(arrays.photo_file(size))]:
            with open_index() as index:
                self._write_photos(photos, index, check)
        while True:
            masks = [size for size in sizes if missing(arrays.mask_file(size))]
            truth = bool(missing(arrays.truth_files()))
            if not (masks or truth):
                return self
            with open_index() as index:
                self._write_masks(masks, truth, index, check)

    def check_room(self, sizes: Iterable[Size]) -> None:
        """Refuse now, and not in mid-search, sizes whose arrays the disk could never hold."""
        files = dict(item for size in sizes for item in self.arrays.files(size).items())
        check_room(sum(files.values()), room_bytes())

    def close(self) -> None:
        self._pins.close()
        evict()

    def _write_photos(self, sizes: Sequence[Size], index: Index, check: Check) -> None:
        samples, intensity = self.dataset.samples, self.dataset.intensity

        def rows(sample: Sample) -> list[np.ndarray]:
            known = [_known_row(index, sample, size, intensity) for size in sizes]
            if all(row is not None for row in known):
                return known  # type: ignore[return-value]
            pyramid = Pyramid(read_photo(sample.image.path, intensity))
            sample.image.confirm()
            return [pyramid.photo(size) for size in sizes]

        files = dict(item for size in sizes for item in self.arrays.photo_file(size).items())
        with writing(files) as append:
            for made in map_with_progress(rows, samples, "Caching photos"):
                check()
                append(made)
        for size, (name, total) in zip(sizes, files.items(), strict=True):
            starts = 3 * np.cumsum([0, *self.arrays.resized(size).prod(axis=1)[:-1]])
            for sample, start in zip(samples, starts.tolist(), strict=True):
                index.put(
                    _row_key(sample, size, intensity), json.dumps([name, total, start]).encode()
                )

    def _write_masks(
        self, sizes: Sequence[Size], with_truth: bool, index: Index, check: Check
    ) -> None:
        arrays = self.arrays

        def rows(sample: Sample) -> list[np.ndarray]:
            foreground, ignored = decode_mask(sample, self.dataset.reading, index)
            if ignored is None and arrays.planes > 1:
                ignored = np.zeros_like(foreground)
            planes = [foreground] if ignored is None else [foreground, ~ignored]
            pyramids = list(map(Pyramid, planes))
            made = [np.dstack([each.coverage(size) for each in pyramids]) for size in sizes]
            if with_truth:
                bits = [on_grid(foreground, arrays.eval_size)]
                if ignored is not None:
                    bits.append(on_grid(ignored, arrays.eval_size) & ~bits[0])
                made += [np.stack(list(map(np.packbits, bits))), _points_on(foreground)]
            return made

        files = dict(item for size in sizes for item in arrays.mask_file(size).items())
        with writing(files | (arrays.truth_files() if with_truth else {})) as append:
            for made in map_with_progress(rows, self.dataset.samples, "Caching masks"):
                check()
                append(made)


def _points_on(foreground: np.ndarray) -> np.ndarray:
    pixels = np.flatnonzero(foreground > 0)
    if not len(pixels):
        return np.zeros((POINTS, 2), "<u2")
    chosen = np.random.default_rng(0).choice(pixels, POINTS)
    centres = np.column_stack(np.unravel_index(chosen, foreground.shape)) + 0.5
    return (centres / foreground.shape * POINT_UNIT).clip(1, POINT_UNIT - 1).astype("<u2")


def _row_key(sample: Sample, size: Size, intensity: Ranges | None) -> str:
    return f"row {sample.image.digest} {size} {intensity}"


def _known_row(
    index: Index, sample: Sample, size: Size, intensity: Ranges | None
) -> np.ndarray | None:
    """The photo at `size`, if the array of another data set holds it."""
    if (entry := index.get(_row_key(sample, size, intensity))) is None:
        return None
    name, total, start = json.loads(entry)
    count = 3 * math.prod(resized_shape(sample.photo_facts.size, size))
    try:
        whole = is_whole(name, total)
        return np.fromfile(cache_folder() / name, np.uint8, count, offset=start) if whole else None
    except FileNotFoundError:  # Just evicted.
        return None
