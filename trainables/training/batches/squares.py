"""Batches of whole photos at a `resolution`, warped on the device."""

from functools import cached_property

import numpy as np
import torch

from trainables.data.cache.store import Pins, array_name, writing
from trainables.files import cache_folder
from trainables.losses.terms import tubed_skeleton
from trainables.training.batches.augment import (
    draw_color_jitter,
    draw_square_warps,
    warp_squares,
    with_shifts,
)
from trainables.training.batches.base import Batch, Batches, Stream


class Squares(Batches):
    def stream(
        self, train: np.ndarray, steps: int, rng: np.random.Generator, plain: bool = False
    ) -> Stream:
        candidate = self._candidate
        count = steps * candidate.batch_size
        # Every batch is whole. The images left over differ from epoch to epoch.
        passes = [rng.permutation(train) for _ in range(-(-count // len(train)))]
        order = np.concatenate(passes)[:count].reshape(steps, -1)
        warps = colours = None
        if (candidate.augment or candidate.multi_scale) and not plain:
            turned = draw_square_warps(candidate, bool(candidate.rotate), count, rng)
            warps = self._upload_draws(with_shifts(turned, rng), steps)
        if candidate.augment and not plain:
            colours = self._upload_draws(draw_color_jitter(count, rng), steps)

        def batch(step: int, rows: slice) -> Batch:
            indices = order[step, rows]
            masks = self._with_skeletons(self._masks[indices], indices)
            planes = torch.cat([self._upload(self.photos[indices]), self._upload(masks)], dim=1)
            if warps is not None:
                planes = warp_squares(planes, warps[step, rows])
            own = None if colours is None else colours[step, rows]
            return self._batch(planes[:, :3], planes[:, 3:], own)

        return batch

    def _skeletons(self, masks: np.ndarray, indices: np.ndarray) -> np.ndarray:
        return np.unpackbits(self._skeleton_bits[indices], axis=2, count=masks.shape[2])

    @cached_property
    def _skeleton_bits(self) -> np.ndarray:
        """Every mask's tubed skeleton, computed once for each node."""
        count, side = self._masks.shape[:2]
        shape = (count, side, -(-side // 8))
        name = array_name(f"skeletons-{side}", self._task.arrays.mask_digest)
        self._pins = Pins()
        while self._pins.missing(file := {name: int(np.prod(shape))}):
            with writing(file) as append:
                for mask in self._masks:
                    append([np.packbits(tubed_skeleton(mask[..., 0] > 127), axis=1)])
        return np.memmap(cache_folder() / name, np.uint8, "r", shape=shape)
