"""From a resized photo to logits: in one piece where it fits, and otherwise in overlapping tiles.

Validation, `predict` and the report all come through `photo_logits`.
"""

import math
from contextlib import AbstractContextManager
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spaces.candidate import Architecture
from spaces.catalog.compatibility import head_of, padded_shape
from trainables.threads import fitted_threads

TILE = 1024  # The side, without margins. A U-Net over a ResNet then needs about a gigabyte.
# Context around a tile, in cells of the network's coarsest map. Pixels further away have next to
# no effect, unless the network pools or attends over its whole input.
MARGIN_CELLS, LEAST_MARGIN = 4, 128


class Span(NamedTuple):
    """A tile along one axis: the pixels that it reads, and the weight of its logits at each."""

    pixels: slice
    weights: Tensor


def full_float32() -> AbstractContextManager[None]:
    """cuDNN would otherwise round float32 convolutions to TF32's ten bits."""
    return torch.backends.cudnn.flags(enabled=True, allow_tf32=False)


@torch.no_grad()
@fitted_threads()
def photo_logits(
    module: nn.Module,
    architecture: Architecture,
    pixels: np.ndarray,
    device: torch.device | str = "cpu",
    tile: int = TILE,
) -> Tensor:
    """Float32 logits (N, H, W) on `device`, for uint8 photos (N, H, W, 3) at the network's size."""
    head, (count, height, width, _) = head_of(architecture), pixels.shape

    def forward(part: np.ndarray) -> Tensor:
        images = torch.tensor(part, device=device).permute(0, 3, 1, 2).float().div_(255)
        return padded_forward(module, architecture, images)[:, 0].float()

    fits = height * width <= (1.5 * tile) ** 2  # Tiles and their margins would save little.
    if fits or not can_be_tiled(architecture):
        return forward(pixels)
    logits = torch.zeros(count, height, width, device=device)
    margin = margin_of(architecture)
    spans = (_spans(length, tile, margin, head.multiple) for length in (height, width))
    for rows, columns in product(*spans):
        weights = torch.outer(rows.weights, columns.weights).to(device)
        own = forward(pixels[:, rows.pixels, columns.pixels])
        logits[:, rows.pixels, columns.pixels].addcmul_(own, weights)
    return logits


def can_be_tiled(architecture: Architecture) -> bool:
    """A model with a resolution sees its square whole, and an index needs the photo's histogram."""
    return architecture.scale is not None and head_of(architecture).trains


def margin_of(architecture: Architecture) -> int:
    return max(MARGIN_CELLS * head_of(architecture).multiple, LEAST_MARGIN)


def padded_forward(module: nn.Module, architecture: Architecture, images: Tensor) -> Tensor:
    """`module` on images (N, 3, H, W) of any height and width."""
    if architecture.scale is None:
        return module(images)
    height, width = images.shape[2:]
    high, wide = padded_shape(architecture, (height, width))
    padded = functional.pad(images, (0, wide - width, 0, high - height), mode="replicate")
    return module(padded)[:, :, :height, :width]


def _spans(length: int, tile: int, margin: int, stride: int) -> list[Span]:
    """Even tiles, whose weights add up to 1 and fade into each other around each cut.

    They start at multiples of `stride`, so the network's cells lie where they do in the whole.
    """
    cells = math.ceil(length / stride)
    count = min(math.ceil(length / tile), cells)
    cuts = [stride * (cells * place // count) for place in range(1, count)]
    centres = torch.arange(length) + 0.5

    def past(cut: float) -> Tensor:
        return ((centres - cut) / (margin / 2) + 0.5).clamp(0, 1)

    spans = []
    for start, end in pairwise([-math.inf, *cuts, math.inf]):
        pixels = slice(int(max(start - margin, 0)), int(min(end + margin, length)))
        spans.append(Span(pixels, (past(start) - past(end))[pixels]))
    return spans
