"""Augmentation: flips, rotations, zoom and colour jitter, drawn for many images at once."""

import numpy as np
from torch import Tensor
from torch.nn import functional

from spaces.candidate import Candidate

ZOOM = (0.9, 1.25)
MULTI_SCALE_ZOOM = (0.5, 2.0)
SHIFT = 0.08
# Resampling changes how a thin stroke looks, and a small network that sees only resampled ones
# does worse on the photo's own. So, as in nnU-Net, only a share of the crops is zoomed and tilted.
WARPED_SHARE = 0.3
CROP_ZOOM = (0.8, 1.25)
TILT = 0.2  # In radians, where the scene has an up.
LUMA = np.array([0.299, 0.587, 0.114])
QUARTER_TURN = np.array([[0.0, -1.0], [1.0, 0.0]])


def draw_square_warps(
    candidate: Candidate, rotate: bool, count: int, rng: np.random.Generator
) -> np.ndarray:
    """`count` 2x2 matrices, from an offset (x, y) in the result to the offset in the source."""
    windows = _draw_windows(MULTI_SCALE_ZOOM if candidate.multi_scale else ZOOM, count, rng)
    return windows * _draw_flips(rotate, count, rng) if candidate.augment else windows * np.eye(2)


def draw_crop_warps(
    candidate: Candidate, rotate: bool, count: int, rng: np.random.Generator
) -> np.ndarray:
    """As `draw_square_warps`. Most only flip and turn, which keeps every pixel as it is."""
    warps = np.tile(np.eye(2), (count, 1, 1))
    if candidate.augment:
        warped = rng.random(count) < WARPED_SHARE
        angles = rng.uniform(-1, 1, warped.sum()) * (np.pi / 4 if rotate else TILT)
        cos, sin = np.cos(angles)[:, None, None], np.sin(angles)[:, None, None]
        warps[warped] = cos * np.eye(2) + sin * QUARTER_TURN
        if not candidate.multi_scale:
            warps[warped] *= _draw_windows(CROP_ZOOM, len(angles), rng)
        warps = warps @ _draw_flips(rotate, count, rng)
    return warps * _draw_windows(MULTI_SCALE_ZOOM, count, rng) if candidate.multi_scale else warps


def _draw_windows(zoom: tuple[float, float], count: int, rng: np.random.Generator) -> np.ndarray:
    """The source's pixels for one of the result's, as (count, 1, 1)."""
    least, most = np.log(zoom)
    return np.exp(-rng.uniform(least, most, (count, 1, 1)))


def _draw_flips(rotate: bool, count: int, rng: np.random.Generator) -> np.ndarray:
    flips = np.tile(np.eye(2), (count, 1, 1))
    flips[:, 0, 0] = rng.choice([-1, 1], count)
    turns = np.stack([np.linalg.matrix_power(QUARTER_TURN, n) for n in range(4)])
    return turns[rng.integers(4, size=count)] @ flips if rotate else flips


def with_shifts(warps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """2x3 matrices for `warp_squares`, which move the window about the image and a little past."""
    room = np.abs(1 - np.abs(warps).sum(axis=2)) + SHIFT
    return np.dstack([warps, rng.uniform(-1, 1, room.shape) * room])


def draw_color_jitter(count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` 3x4 matrices that change saturation, contrast, brightness and tint."""

    def spread(width: float, *shape: int) -> np.ndarray:
        return rng.uniform(-width, width, (count, *shape))

    saturation, contrast = 1 + spread(0.25, 1, 1), 1 + spread(0.2, 1, 1)
    gain = 1 + spread(0.2, 1, 1) + spread(0.04, 3, 1)
    mix = gain * contrast * (saturation * np.eye(3) + (1 - saturation) * LUMA)
    return np.dstack([mix, gain * (1 - contrast) / 2])


def warp_squares(planes: Tensor, warps: Tensor) -> Tensor:
    """`planes` (N, C, R, R), each under its 2x3 matrix."""
    grid = functional.affine_grid(warps, list(planes.shape), align_corners=False)
    # Interpolating would blur thin structures in training, while they stay sharp in use.
    return functional.grid_sample(planes, grid, "nearest", "reflection", align_corners=False)


def color_jitter(images: Tensor, colours: Tensor) -> Tensor:
    """RGB `images` (N, 3, H, W) in 0..1, each under its 3x4 matrix."""
    pixels = colours[:, :, 3:].baddbmm(colours[:, :, :3], images.flatten(2))
    return pixels.clamp_(0, 1).view(images.shape)
