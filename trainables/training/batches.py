"""Batches on the training device, read straight from the decoded arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from spaces.candidate import Candidate
from trainables.data.cache.store import Pins, array_name, writing
from trainables.files import cache_folder
from trainables.losses import needs_skeleton, tubed_skeleton
from trainables.training.augment import (
    draw_colours,
    draw_warps,
    recolour,
    warp_squares,
    with_shifts,
)
from trainables.training.group import Group
from trainables.training.work import Task


class Batch(NamedTuple):
    images: Tensor
    target: Tensor
    valid: Tensor
    skeleton: Tensor | None


# From a step, and the rows of its batch that a rank takes, to that part of the batch.
Stream = Callable[[int, slice], Batch]


class Batches(ABC):
    """The arrays stay memory-mapped, so trials share them and they may exceed the memory."""

    def __init__(self, task: Task, candidate: Candidate, group: Group) -> None:
        self._task, self._candidate, self._group = task, candidate, group
        self.photos = task.arrays.images(candidate.size)
        self._masks = task.arrays.masks(candidate.size)

    @abstractmethod
    def stream(
        self, train: np.ndarray, steps: int, rng: np.random.Generator, plain: bool = False
    ) -> Stream:
        """Whole batches of the photos `train`, augmented as the candidate asks unless `plain`."""

    def truth(self, indices: np.ndarray) -> tuple[Tensor, Tensor, Tensor | None]:
        """A batch's `target`, `valid` and `skeleton` for whole photos of one shape."""
        masks = np.stack([self._masks[index] for index in indices])
        return self._split(self._upload(self._with_skeletons(masks, indices)))

    def _with_skeletons(self, masks: np.ndarray, indices: np.ndarray) -> np.ndarray:
        if not needs_skeleton(self._candidate):
            return masks
        return np.concatenate([masks, self._skeletons(masks, indices)[..., None] * 255], axis=3)

    def _skeletons(self, masks: np.ndarray, indices: np.ndarray) -> np.ndarray:
        return np.stack([tubed_skeleton(mask[..., 0] > 127) for mask in masks]).view(np.uint8)

    def _upload(self, pixels: np.ndarray) -> Tensor:
        """From uint8 (N, H, W, C) to (N, C, H, W) in 0..1."""
        return self._group.upload(torch.from_numpy(pixels)).permute(0, 3, 1, 2).float().div_(255)

    def _upload_draws(self, draws: np.ndarray, steps: int) -> Tensor:
        return self._group.upload(torch.from_numpy(draws).float()).unflatten(0, (steps, -1))

    def _split(self, planes: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        target = planes[:, :1].contiguous()
        skeleton = planes[:, -1:] if needs_skeleton(self._candidate) else None
        if self._task.arrays.planes == 1:
            return target, torch.ones_like(target), skeleton
        valid = planes[:, 1:2].contiguous()
        return (target / valid.clamp(min=1e-6)).clamp_(max=1), valid, skeleton

    def _batch(self, images: Tensor, masks: Tensor, colours: Tensor | None) -> Batch:
        images = images if colours is None else recolour(images, colours)
        return Batch(images.contiguous(memory_format=torch.channels_last), *self._split(masks))


class Squares(Batches):
    """Whole photos at a `resolution`, warped on the device."""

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
            turned = draw_warps(candidate, bool(candidate.rotate), count, rng)
            warps = self._upload_draws(with_shifts(turned, rng), steps)
        if candidate.augment and not plain:
            colours = self._upload_draws(draw_colours(count, rng), steps)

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
