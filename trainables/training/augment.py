"""Flips, crops, zoom and colour changes for a whole batch at once, on the training device."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spaces.candidate import Candidate

ZOOM = (0.9, 1.25)
MULTI_SCALE_ZOOM = (0.5, 2.0)
SHIFT = 0.08
LUMA = np.array([0.299, 0.587, 0.114])


def draw_changes(candidate: Candidate, count: int, rng: np.random.Generator) -> Tensor:
    """For each of `count` images, 18 numbers: a 2x3 warp, then a 3x4 colour transform."""
    strength = float(candidate.augment)

    def spread(width: float, *shape: int) -> np.ndarray:
        return rng.uniform(-width, width, (count, *shape)) * strength

    least, most = MULTI_SCALE_ZOOM if candidate.multi_scale else ZOOM
    window = np.exp(-rng.uniform(np.log(least), np.log(most), count))
    warp = np.zeros((count, 2, 3))
    # Only left and right are swapped: trees have a top and a bottom.
    warp[:, 0, 0] = np.where(spread(1) < 0, -window, window)
    warp[:, 1, 1] = window
    warp[:, :, 2] = rng.uniform(-1, 1, (count, 2)) * (np.abs(1 - window) + SHIFT)[:, None]

    saturation, contrast = 1 + spread(0.25, 1, 1), 1 + spread(0.2, 1, 1)
    gain = 1 + spread(0.2, 1, 1) + spread(0.04, 3, 1)
    mix = gain * contrast * (saturation * np.eye(3) + (1 - saturation) * LUMA)
    colour = np.concatenate([mix, gain * (1 - contrast) / 2], axis=2)
    changes = np.concatenate([warp.reshape(count, 6), colour.reshape(count, 12)], axis=1)
    return torch.from_numpy(changes).float()


def apply_changes(planes: Tensor, changes: Tensor) -> Tensor:
    """Change `planes` (N, C, R, R): RGB in 0..1, then masks, which are warped with it."""
    count, _, height, width = planes.shape
    warp, colour = changes[:, :6].view(count, 2, 3), changes[:, 6:].view(count, 3, 4)
    grid = functional.affine_grid(warp, list(planes.shape), align_corners=False)
    # Interpolating would blur thin structures in training, while they stay sharp in use.
    planes = functional.grid_sample(planes, grid, "nearest", "reflection", align_corners=False)
    pixels = torch.baddbmm(colour[:, :, 3:], colour[:, :, :3], planes[:, :3].flatten(2))
    planes[:, :3] = pixels.clamp_(0, 1).view(count, 3, height, width)
    return planes
