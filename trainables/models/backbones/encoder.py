"""A backbone as a feature pyramid, and what its adapters share."""

import logging
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import timm
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torch.nn import functional as F

from spaces.catalog.backbones import Backbone
from trainables.models.meta_device import shapes_only

STRIDES = (2, 4, 8, 16, 32)

# timm warns of the classifier's weights whenever it loads a backbone without its classifier.
logging.getLogger("timm.models._builder").addFilter(
    lambda record: not record.getMessage().startswith("Unexpected keys")
)


class Encoder(nn.Module):
    """What a decoder needs of a backbone. `forward` returns a map for each of `channels`."""

    channels: dict[int, int]  # By stride, before any dilation.
    mean: Sequence[float] = IMAGENET_DEFAULT_MEAN
    std: Sequence[float] = IMAGENET_DEFAULT_STD


def resized(x: Tensor, size: Sequence[int]) -> Tensor:
    # Under the tracer, sizes are tensors. As such they hold for an input of any size.
    fits = tuple(map(int, x.shape[2:])) == tuple(map(int, size))
    return x if fits else F.interpolate(x, tuple(size), mode="bilinear")


def at_stride(x: Tensor, images: Tensor, stride: int) -> Tensor:
    return resized(x, [side // stride for side in images.shape[2:]])


def create_timm(backbone: Backbone, weights: Path | None, **options: Any) -> Any:
    source = {"file": str(weights), "custom_load": False} if weights else None
    return timm.create_model(
        backbone.source,
        pretrained=weights is not None,
        pretrained_cfg_overlay=source,
        **backbone.options,
        **options,
    )


@cache
def timm_strides(source: str) -> tuple[int, ...]:
    """The stride of every map that a timm model offers."""
    with shapes_only():
        model: Any = timm.create_model(source, features_only=True, out_indices=(-1,))
    return tuple(stage["reduction"] for stage in model.feature_info.info)
