"""The differentiable skeleton of soft clDice (Shit et al., CVPR 2021)."""

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d

from spaces.catalog.losses import soft_skeleton_layers


def soft_skeleton(masks: Tensor) -> Tensor:
    """What an opening removes from each successive erosion of (N, 1, R, R) values in 0..1."""
    # Pooling is vectorised over channels only, so the images take the channels' place.
    layer = masks.transpose(0, 1).contiguous(memory_format=torch.channels_last)
    outside = torch.ones_like(layer)
    for _ in range(soft_skeleton_layers(masks.shape[-1])):
        inverse = -layer
        eroded = -torch.maximum(
            max_pool2d(inverse, (3, 1), 1, (1, 0)), max_pool2d(inverse, (1, 3), 1, (0, 1))
        )
        ridge = (layer - max_pool2d(eroded, 3, 1, 1)).relu()
        outside = outside * (1 - ridge)
        layer = eroded
    return (1 - outside).transpose(0, 1)
