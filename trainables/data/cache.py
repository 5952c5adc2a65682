"""Decoding a data set into arrays on disk, which every trial of a node maps into memory."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from trainables.data.dataset import Dataset
from trainables.data.image_files import turn
from trainables.data.index import Index, open_index
from trainables.data.parallel import Say, each
from trainables.data.photos import read_squares
from trainables.data.reading import MaskReading
from trainables.data.resize import Pyramid, grid_size, on_grid
from trainables.data.samples import Sample
from trainables.data.scan import Source, runs_of
from trainables.data.store import (
    array_name,
    is_whole,
    known_square,
    photo_array,
    remember_squares,
    writing,
)
from trainables.files import cache_folder


@dataclass(frozen=True)
class Arrays:
    """The names, relative to the cache folder, of a data set's arrays. Rows are in pair order."""

    count: int
    image_files: dict[int, str]
    mask_files: dict[int, str]
    truth_file: str  # For each pair, the bits of its foreground and then of its ignored pixels.
    grid_file: str  # For each pair, where those bits start, its height and its width.

    def files(self, resolution: int) -> list[str]:
        """All that a node needs to train at `resolution` and score."""
        sized = [self.image_files[resolution], self.mask_files[resolution]]
        return [*sized, self.truth_file, self.grid_file]

    def images(self, resolution: int) -> np.ndarray:
        """N x R x R x 3: RGB."""
        return self._mapped(self.image_files[resolution], resolution, 3)

    def masks(self, resolution: int) -> np.ndarray:
        """N x R x R x 2: how much of a pixel, 0 to 255, is foreground, and is not ignored."""
        return self._mapped(self.mask_files[resolution], resolution, 2)

    def truth(self, index: int) -> tuple[np.ndarray, np.ndarray | None]:
        """The foreground on the scored grid, and the ignored pixels if there are any."""
        grid = np.fromfile(cache_folder() / self.grid_file, "<i8", 3, offset=24 * int(index))
        start, height, width = grid.tolist()
        size = _packed_size((height, width))
        bits = np.fromfile(cache_folder() / self.truth_file, np.uint8, size, offset=start)
        planes = np.unpackbits(bits.reshape(2, -1), axis=1, count=height * width)
        foreground, ignored = planes.view(bool).reshape(2, height, width)
        return foreground, ignored if ignored.any() else None

    def _mapped(self, name: str, side: int, channels: int) -> np.ndarray:
        shape = (self.count, side, side, channels)
        return np.memmap(cache_folder() / name, np.uint8, "r", shape=shape)


def decode(dataset: Dataset, resolutions: Iterable[int], eval_size: int | None, say: Say) -> Arrays:
    """Make whichever arrays the cache lacks. With no `eval_size`, truth keeps its full size."""
    samples, sides = dataset.samples, sorted(set(resolutions))
    photos = [sample.image.digest for sample in samples]
    masks = (
        [[sample.mask.digest, sample.mask_turn] for sample in samples],
        dataset.reading.to_dict(),
    )
    arrays = Arrays(
        len(samples),
        {side: photo_array(photos, side) for side in sides},
        {side: array_name(f"masks-{side}", masks) for side in sides},
        array_name("truth", masks, eval_size),
        array_name("grid", masks, eval_size),
    )
    with open_index() as index:
        _write_photos(arrays, [sample.image for sample in samples], index, say)
        _write_masks(arrays, dataset, eval_size, index, say)
    return arrays


def painted(
    sample: Sample, reading: MaskReading, index: Index
) -> tuple[np.ndarray, np.ndarray | None]:
    """The foreground and any ignored pixels as 0/255, aligned with the upright photo."""
    runs = runs_of(sample.mask, index)
    wanted, ignored = reading.classify(runs.codes)
    foreground = turn(runs.paint(wanted), sample.mask_turn)
    return foreground, turn(runs.paint(ignored), sample.mask_turn) if ignored.any() else None


def _write_photos(arrays: Arrays, sources: Sequence[Source], index: Index, say: Say) -> None:
    shapes = {side: (arrays.count, side, side, 3) for side in arrays.image_files}
    sides = [side for side in shapes if not is_whole(arrays.image_files[side], shapes[side])]
    if not sides:
        return

    def rows(source: Source) -> list[np.ndarray]:
        known = {side: known_square(index, source.digest, side) for side in sides}
        squares = {side: square for side, square in known.items() if square is not None}
        if len(squares) < len(sides):
            squares |= read_squares(source.path, known.keys() - squares.keys())[0]
            source.confirm()
        return [squares[side] for side in sides]

    with writing({arrays.image_files[side]: shapes[side] for side in sides}) as append:
        for squares in each(rows, sources, "Caching photos", say):
            append(squares)
    for side in sides:
        remember_squares(index, [source.digest for source in sources], side)


def _write_masks(
    arrays: Arrays, dataset: Dataset, eval_size: int | None, index: Index, say: Say
) -> None:
    grids = [grid_size(sample.photo_facts.size, eval_size) for sample in dataset.samples]
    starts = np.cumsum([0, *map(_packed_size, grids)])
    table = np.column_stack([starts[:-1], grids]).astype("<i8")
    if not is_whole(arrays.grid_file, (table.nbytes,)):
        with writing({arrays.grid_file: (table.nbytes,)}) as append:
            append([table])

    shapes: dict[str, tuple[int, ...]] = {
        name: (arrays.count, side, side, 2) for side, name in arrays.mask_files.items()
    }
    shapes[arrays.truth_file] = (int(starts[-1]),)
    missing = {name: shape for name, shape in shapes.items() if not is_whole(name, shape)}
    sides = [side for side, name in arrays.mask_files.items() if name in missing]

    def rows(sample: Sample) -> list[np.ndarray]:
        foreground, ignored = painted(sample, dataset.reading, index)
        covered, left_out = Pyramid(foreground), None if ignored is None else Pyramid(ignored)
        made = [np.full((side, side, 2), 255, np.uint8) for side in sides]
        for side, row in zip(sides, made, strict=True):
            row[..., 0] = covered.coverage(side)
            if left_out is not None:
                row[..., 1] = 255 - left_out.coverage(side)
        if arrays.truth_file in missing:
            truth = on_grid(foreground, eval_size)
            unknown = (
                np.zeros_like(truth) if ignored is None else on_grid(ignored, eval_size) & ~truth
            )
            made.append(np.stack([np.packbits(truth), np.packbits(unknown)]))
        return made

    if missing:
        with writing(missing) as append:
            for made in each(rows, dataset.samples, "Caching masks", say):
                append(made)


def _packed_size(grid: tuple[int, int]) -> int:
    return 2 * math.ceil(grid[0] * grid[1] / 8)
