"""Batches on the training device, read straight from the decoded arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from spaces.candidate import Candidate
from trainables.losses.terms import needs_skeleton, tubed_skeleton
from trainables.training.batches.augment import (
    color_jitter,
)
from trainables.training.distributed import ProcessGroup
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

    def __init__(self, task: Task, candidate: Candidate, group: ProcessGroup) -> None:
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
        # In one tall image, which is faster than many small ones. No tube reaches across the gaps.
        apart = np.pad(masks[..., 0] > 127, ((0, 0), (0, 2), (0, 0)))
        tubes = tubed_skeleton(apart.reshape(-1, apart.shape[2])).reshape(apart.shape)
        return tubes[:, :-2].view(np.uint8)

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
        images = images if colours is None else color_jitter(images, colours)
        return Batch(images.contiguous(memory_format=torch.channels_last), *self._split(masks))
