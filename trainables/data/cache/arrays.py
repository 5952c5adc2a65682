"""Where a data set's decoded arrays lie, and mapping them into memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from spaces.candidate import Size, resized_shape
from trainables.data.cache.store import array_name
from trainables.data.photos.intensity import Ranges
from trainables.data.photos.resize import grid_size
from trainables.files import cache_folder

POINTS = 1024  # Foreground pixels that are kept of each mask, to place crops on.
POINT_UNIT = 2**16


@dataclass(frozen=True)
class Arrays:
    """Each file holds one row for each pair, in their order. Rows may differ in shape."""

    shapes: tuple[tuple[int, int], ...]  # Each upright photo's own height and width.
    photo_digest: str
    mask_digest: str
    planes: int  # Of a mask: the foreground, and the pixels that count if some are ignored.
    eval_size: int | None
    intensity: Ranges | None = field(default=None, compare=False)  # What the photos were scaled by.

    def files(self, size: Size) -> dict[str, int]:
        """All that a node needs to train at `size` and score, with each file's bytes."""
        return self.photo_file(size) | self.mask_file(size) | self.truth_files()

    def photo_file(self, size: Size) -> dict[str, int]:
        return {array_name(f"rgb-{size}", self.photo_digest): 3 * self._pixels(size)}

    def mask_file(self, size: Size) -> dict[str, int]:
        return {array_name(f"cover-{size}", self.mask_digest): self.planes * self._pixels(size)}

    def truth_files(self) -> dict[str, int]:
        """The masks' bits on the scored grid, and their foreground points."""
        return {
            array_name("bits", self.mask_digest, self.eval_size): self._truth_starts[-1],
            array_name("points", self.mask_digest): 4 * POINTS * len(self.shapes),
        }

    def images(self, size: Size) -> Any:
        """H x W x 3 for each pair: RGB. Squares are one array, and other sizes a list."""
        return self._mapped(*self.photo_file(size), size=size, channels=3)

    def masks(self, size: Size) -> Any:
        """H x W x `planes` for each pair: how much of a pixel, 0 to 255, is in the plane."""
        return self._mapped(*self.mask_file(size), size=size, channels=self.planes)

    def points(self) -> np.ndarray:
        """N x POINTS x 2: down and across, in 1 / POINT_UNIT of the photo. All 0 if it has none."""
        _, name = self.truth_files()
        mapped = np.memmap(cache_folder() / name, "<u2", "r")
        return np.asarray(mapped).reshape(-1, POINTS, 2)

    def with_foreground(self, indices: np.ndarray) -> np.ndarray:
        return indices[self.points()[indices, 0, 0] > 0]

    def truth(self, index: int) -> tuple[np.ndarray, np.ndarray | None]:
        """The foreground on the scored grid, and the ignored pixels if there are any."""
        name, _ = self.truth_files()
        start, end = self._truth_starts[index : index + 2]
        height, width = self.grid(index)
        bits = np.fromfile(cache_folder() / name, np.uint8, end - start, offset=start)
        planes = np.unpackbits(bits.reshape(self.planes, -1), axis=1, count=height * width)
        foreground, *ignored = planes.view(bool).reshape(-1, height, width)
        return foreground, ignored[0] if ignored and ignored[0].any() else None

    def grid(self, index: int) -> tuple[int, int]:
        return grid_size(self.shapes[index], self.eval_size)

    def resized(self, size: Size) -> np.ndarray:
        """N x 2: each photo's height and width at `size`."""
        distinct, which = self._distinct_shapes
        return np.array([resized_shape(shape, size) for shape in distinct])[which]

    @cached_property
    def _distinct_shapes(self) -> tuple[Sequence[tuple[int, int]], np.ndarray]:
        distinct, which = np.unique(self.shapes, axis=0, return_inverse=True)
        return distinct.tolist(), which

    @cached_property
    def _truth_starts(self) -> list[int]:
        pixels = np.prod([self.grid(index) for index in range(len(self.shapes))], axis=1)
        return np.cumsum([0, *(self.planes * -(-pixels // 8))]).tolist()

    def _pixels(self, size: Size) -> int:
        return int(self.resized(size).prod(axis=1).sum())

    def _mapped(self, name: str, *, size: Size, channels: int) -> Any:
        flat = np.asarray(np.memmap(cache_folder() / name, np.uint8, "r"))
        if isinstance(size, int):
            return flat.reshape(-1, size, size, channels)
        shapes = self.resized(size)
        rows = np.split(flat, channels * np.cumsum(shapes.prod(axis=1))[:-1])
        return [row.reshape(*shape, channels) for row, shape in zip(rows, shapes, strict=True)]
