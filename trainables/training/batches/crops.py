"""Batches of crops from photos at a `scale`. A step costs the same whatever the photos' size."""

import cv2
import numpy as np

from spaces.candidate import Candidate
from spaces.catalog.compatibility import head_of, padded_shape
from trainables.data.cache.arrays import POINT_UNIT, POINTS
from trainables.training.batches.augment import draw_color_jitter, draw_crop_warps
from trainables.training.batches.base import Batch, Batches, Stream
from trainables.training.distributed import ProcessGroup
from trainables.training.work import Task

# As in nnU-Net (Isensee et al., 2021). More would teach the network that foreground is common.
FOREGROUND_OVERSAMPLING = 1 / 3
MARGIN = 2  # The pixels beyond a position that bicubic interpolation reads.


def crop_shape(candidate: Candidate, largest: tuple[int, ...], rotate: bool) -> tuple[int, int]:
    """`crop` pixels a side, or less where even the `largest` height or width is less."""
    least = 2 * head_of(candidate).multiple  # BatchNorm needs more than a 1x1 map.
    sides = padded_shape(candidate, (max(largest),) * 2 if rotate else largest)
    height, width = (min(candidate.side, max(side, least)) for side in sides)
    return height, width


class Crops(Batches):
    """Where a crop reaches past its photo, the photo and its mask are mirrored."""

    def __init__(self, task: Task, candidate: Candidate, group: ProcessGroup) -> None:
        super().__init__(task, candidate, group)
        self._rotate = not task.has_up if candidate.rotate is None else candidate.rotate
        self._points = task.arrays.points()
        self._sizes = task.arrays.resized(candidate.size)[:, ::-1]  # Width and height.
        self.shape = crop_shape(candidate, self._sizes.max(axis=0)[::-1].tolist(), self._rotate)

    def stream(
        self, train: np.ndarray, steps: int, rng: np.random.Generator, plain: bool = False
    ) -> Stream:
        candidate = self._candidate
        count = steps * candidate.batch_size
        warps = np.tile(np.eye(2), (count, 1, 1))
        if not plain:
            warps = draw_crop_warps(candidate, self._rotate, count, rng)
        photos, boxes, matrices = (
            part.reshape(steps, -1, *part.shape[1:]) for part in self._place(train, warps, rng)
        )
        colours = None
        if candidate.augment and not plain:
            colours = self._upload_draws(draw_color_jitter(count, rng), steps)

        def batch(step: int, rows: slice) -> Batch:
            places = photos[step, rows], boxes[step, rows], matrices[step, rows]
            images, masks = self._cut(self.photos, *places), self._cut(self._masks, *places)
            masks = self._with_skeletons(masks, places[0])
            own = None if colours is None else colours[step, rows]
            return self._batch(self._upload(images), self._upload(masks), own)

        return batch

    def _place(
        self, train: np.ndarray, warps: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each crop's photo, the box of it that is read, and the 2x3 matrix from crop to box."""
        count, crop = len(warps), np.array(self.shape[::-1])
        reach = np.abs(warps) @ crop / 2
        photos, shares = rng.choice(train, count), rng.random((count, 2))
        marked = self._task.arrays.with_foreground(train)
        aimed = (rng.random(count) < FOREGROUND_OVERSAMPLING) & bool(len(marked))
        photos[aimed] = rng.choice(marked, aimed.sum())
        points = self._points[photos[aimed], rng.integers(POINTS, size=aimed.sum()), ::-1]
        shares[aimed] = points / POINT_UNIT
        sizes = self._sizes[photos]
        centres = shares * sizes
        # Off the centre, or the network would learn to expect foreground there.
        centres[aimed] += rng.uniform(-0.7, 0.7, points.shape) * reach[aimed]
        centres = np.floor(centres + 0.5)
        centres = centres.clip(np.minimum(reach, sizes // 2), np.maximum(sizes - reach, sizes // 2))
        first = np.floor(centres - reach - MARGIN).clip(0).astype(int)
        last = np.ceil(centres + reach + MARGIN).astype(int)
        origins = centres - 0.5 - first - warps @ (crop - 1) / 2
        return photos, np.hstack([first, last]), np.dstack([warps, origins])

    def _cut(
        self, arrays: list[np.ndarray], photos: np.ndarray, boxes: np.ndarray, matrices: np.ndarray
    ) -> np.ndarray:
        crops = np.empty((len(photos), *self.shape, arrays[0].shape[2]), np.uint8)
        # Bilinear would blur thin strokes. On whole pixels, nearest gives the same as bicubic.
        kernels = np.where((matrices % 1).any(axis=(1, 2)), cv2.INTER_CUBIC, cv2.INTER_NEAREST)
        places = photos, boxes.tolist(), matrices, (kernels | cv2.WARP_INVERSE_MAP).tolist()
        for crop, photo, box, matrix, flags in zip(crops, *places, strict=True):
            left, top, right, bottom = box
            source = arrays[photo][top:bottom, left:right]
            cv2.warpAffine(source, matrix, self.shape[::-1], crop, flags, cv2.BORDER_REFLECT)
        return crops
