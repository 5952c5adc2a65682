"""Batches on the training device, read straight from the decoded arrays."""

import hashlib
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from spaces.candidate import Candidate
from trainables.data.cache import Arrays
from trainables.files import cache_folder, replacing
from trainables.losses import needs_skeleton, tubed_skeleton
from trainables.training.augment import apply_changes
from trainables.training.group import Group


class Batch(NamedTuple):
    images: Tensor
    target: Tensor
    valid: Tensor
    skeleton: Tensor | None


class Batches:
    """The arrays stay memory-mapped, so trials share them and they may exceed the memory."""

    def __init__(self, arrays: Arrays, candidate: Candidate, group: Group) -> None:
        self._group = group
        self._images = arrays.images(candidate.resolution)
        self._masks = arrays.masks(candidate.resolution)
        self._skeletons = None
        if needs_skeleton(candidate):
            self._skeletons = _skeletons(arrays, candidate.resolution)

    def get(self, indices: np.ndarray, changes: Tensor | None = None) -> Batch:
        parts = [self._images[indices], self._masks[indices]]
        if self._skeletons is not None:
            bits = np.unpackbits(self._skeletons[indices], axis=2, count=self._masks.shape[2])
            parts.append(bits[..., None] * np.uint8(255))
        uploaded = [self._group.upload(torch.from_numpy(part)) for part in parts]
        planes = torch.cat([part.permute(0, 3, 1, 2) for part in uploaded], dim=1).float().div_(255)
        if changes is not None:
            planes = apply_changes(planes, changes)
        valid = planes[:, 4:5].contiguous()
        return Batch(
            images=planes[:, :3].contiguous(memory_format=torch.channels_last),
            target=(planes[:, 3:4] / valid.clamp(min=1e-6)).clamp_(max=1),
            valid=valid,
            skeleton=None if self._skeletons is None else planes[:, 5:6],
        )


def _skeletons(arrays: Arrays, resolution: int) -> np.ndarray:
    """Every mask's tubed skeleton as packed bits, computed once for each node."""
    key = hashlib.sha256(repr((resolution, arrays.files(resolution))).encode()).hexdigest()[:32]
    path = cache_folder() / "skeletons" / f"{key}.npy"
    if not path.exists():
        masks = arrays.masks(resolution)
        shape = (len(masks), resolution, -(-resolution // 8))
        with replacing(path) as partial, partial.open("wb") as file:
            header = {"descr": "|u1", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            for mask in masks:
                file.write(np.packbits(tubed_skeleton(mask[..., 0] > 127), axis=1).tobytes())
    skeletons: np.ndarray = np.load(path, mmap_mode="r")
    return skeletons
