"""Backbones as feature pyramids. Each adapter gives maps at strides 2 or 4, up to 32."""

import logging
import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import timm
import torch
from safetensors.torch import load_file
from segmentation_models_pytorch.encoders import get_encoder
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torch.nn import functional as F

from spaces.backbones import BACKBONES, Backbone
from spaces.errors import UserError
from spaces.heads import Head
from trainables.models.shapes import shapes_only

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
    input_size: int | None = None  # Set if the backbone takes one size only.


def build_encoder(backbone: Backbone, head: Head, resolution: int, weights: Path | None) -> Encoder:
    """The stages of `backbone` that `head` reads, and no others."""
    if backbone.family == "mit":
        return MixTransformer(backbone, head, weights)
    if backbone == BACKBONES["mobilenetv2"]:
        return MobileNetV2(backbone, head, weights)
    if backbone.family == "levit":
        return LeViT(backbone, head, resolution, weights)
    adapter = PlainTransformer if len(set(_reductions(backbone.source))) == 1 else TimmPyramid
    encoder = adapter(backbone, head, resolution, weights)
    config = encoder.model.pretrained_cfg
    encoder.mean, encoder.std = config["mean"], config["std"]
    return encoder


def resized(x: Tensor, size: Sequence[int]) -> Tensor:
    if tuple(x.shape[2:]) == tuple(size):
        return x
    return F.interpolate(x, tuple(size), mode="bilinear")


def _at_stride(x: Tensor, images: Tensor, stride: int) -> Tensor:
    return resized(x, [side // stride for side in images.shape[2:]])


def _create(backbone: Backbone, weights: Path | None, **options: Any) -> Any:
    source = {"file": str(weights), "custom_load": False} if weights else None
    return timm.create_model(
        backbone.source,
        pretrained=weights is not None,
        pretrained_cfg_overlay=source,
        **backbone.options,
        **options,
    )


@cache
def _reductions(source: str) -> tuple[int, ...]:
    """The stride of every map that a timm model offers."""
    with shapes_only():
        model = timm.create_model(source, features_only=True)
    return tuple(stage["reduction"] for stage in model.feature_info.info)


class TimmPyramid(Encoder):
    """A timm model whose stages halve the size: CNNs, Swin and their like."""

    def __init__(
        self, backbone: Backbone, head: Head, resolution: int, weights: Path | None
    ) -> None:
        super().__init__()
        reductions = _reductions(backbone.source)
        taps = {
            s: index for index, s in enumerate(reductions) if s in STRIDES and s <= head.deepest
        }
        if any(4 <= stride <= head.deepest and stride not in taps for stride in STRIDES):
            raise UserError(
                f"{backbone.title} has maps at strides {list(reductions)}, and {head.title} needs "
                f"them at every power of two from 4 to {head.deepest}. Choose another backbone."
            )
        options: dict[str, Any] = {"features_only": True, "out_indices": tuple(taps.values())}
        if head.output_stride < 32:
            options["output_stride"] = head.output_stride
        config = timm.models.get_pretrained_cfg(backbone.source)
        if config and config.fixed_input_size and backbone.options.get("strict_img_size", True):
            self.input_size = options["img_size"] = resolution
        self.model = _create(backbone, weights, **options)
        self.channels = dict(zip(taps, self.model.feature_info.channels(), strict=True))
        self.channels_last = getattr(self.model, "output_fmt", None) == "NHWC"
        if isinstance(
            self.model, timm.models.EfficientNetFeatures | timm.models.MobileNetV3Features
        ):
            # These two run all their stages, whichever are asked for.
            last = self.model.feature_info.get_dicts()[-1]["stage"]
            self.model.blocks = self.model.blocks[:last]

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = self.model(images)
        return [x.permute(0, 3, 1, 2) for x in maps] if self.channels_last else maps


class MobileNetV2(Encoder):
    """With the 1280-channel layer that the branch paper's has, and timm's feature build drops."""

    def __init__(self, backbone: Backbone, head: Head, weights: Path | None) -> None:
        super().__init__()
        model = _create(backbone, weights, num_classes=0, output_stride=head.output_stride)
        stages, channels, start = [], [], 0
        for stage in model.feature_info:
            stages.append(nn.Sequential(*model.blocks[start : stage["stage"]]))
            channels.append(stage["num_chs"])
            start = stage["stage"]
        stages[0] = nn.Sequential(model.conv_stem, model.bn1, stages[0])
        stages[-1] = nn.Sequential(stages[-1], model.conv_head, model.bn2)
        channels[-1] = model.num_features
        self.channels = {s: c for s, c in zip(STRIDES, channels, strict=True) if s <= head.deepest}
        self.stages = nn.ModuleList(stages[: len(self.channels)])

    def forward(self, x: Tensor) -> list[Tensor]:
        return [x := stage(x) for stage in self.stages]


class MixTransformer(Encoder):
    """SegFormer's backbone (Xie et al., 2021), which smp has and timm lacks."""

    def __init__(self, backbone: Backbone, head: Head, weights: Path | None) -> None:
        super().__init__()
        model = get_encoder(backbone.source, output_stride=head.output_stride)
        if weights:
            model.load_state_dict(load_file(weights))
        channels = zip(STRIDES[1:], model.out_channels[2:], strict=True)
        self.channels = {stride: c for stride, c in channels if stride <= head.deepest}
        self.stages = nn.ModuleList(
            nn.Sequential(
                *(getattr(model, f"{part}{n}") for part in ("patch_embed", "block", "norm"))
            )
            for n in range(1, len(self.channels) + 1)
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        return [x := stage(x) for stage in self.stages]


class PlainTransformer(Encoder):
    """ViT and its like, whose blocks all have one size.

    The blocks at each quarter of the depth are projected and resized to strides 4 to 32.
    """

    def __init__(
        self, backbone: Backbone, head: Head, resolution: int, weights: Path | None
    ) -> None:
        super().__init__()
        reductions = _reductions(backbone.source)
        strides = [stride for stride in STRIDES[1:] if stride <= head.deepest]
        blocks = [math.ceil(len(reductions) * (n + 1) / 4) - 1 for n in range(len(strides))]
        size = math.ceil(resolution / reductions[0]) * reductions[0]  # Whole patches.
        if not backbone.options.get("dynamic_img_size"):
            self.input_size = size
        self.model = _create(
            backbone, weights, features_only=True, out_indices=blocks, img_size=size
        )
        inner = self.model.feature_info.channels()[0]
        self.channels = {stride: inner * stride // 32 for stride in strides}
        self.projections = nn.ModuleList(nn.Conv2d(inner, c, 1) for c in self.channels.values())
        self.strides = [min(stride, head.output_stride) for stride in strides]

    def forward(self, images: Tensor) -> list[Tensor]:
        taps = zip(self.model(images), self.projections, self.strides, strict=True)
        return [_at_stride(project(x), images, stride) for x, project, stride in taps]


class LeViT(Encoder):
    """Its stem gives strides 2 to 8, its first stage 16, and its other two together 32."""

    def __init__(
        self, backbone: Backbone, head: Head, resolution: int, weights: Path | None
    ) -> None:
        super().__init__()
        model = _create(backbone, None, img_size=resolution, num_classes=0)
        if weights:
            trained = _create(backbone, weights, num_classes=0).state_dict()
            model.load_state_dict(_with_biases_like(trained, model.state_dict()))
        self.mean, self.std = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
        stem = list(model.stem)
        self.taps = nn.ModuleList(nn.Sequential(*stem[n : n + 2]) for n in (0, 2, 4))
        self.channels = {2 ** (n + 1): stem[2 * n].linear.out_channels for n in range(3)}
        self.stages = nn.ModuleList()
        if head.deepest > 8:
            self.embed, self.stages = stem[6], nn.ModuleList(model.stages)
            self.channels |= {16: model.embed_dim[0], 32: sum(model.embed_dim[1:])}
            self.input_size = resolution  # Its attention biases are tied to the size.
        self.output_stride = head.output_stride

    def forward(self, images: Tensor) -> list[Tensor]:
        x = images
        maps = [x := tap(x) for tap in self.taps]
        if not self.stages:
            return maps
        x, deep = self.embed(x).flatten(2).transpose(1, 2), []
        for stage, stride in zip(self.stages, (16, 32, 32), strict=True):
            x = stage(x)
            side = math.isqrt(int(x.shape[1]))
            grid = x.transpose(1, 2).unflatten(2, (side, side))
            deep.append(_at_stride(grid, images, min(stride, self.output_stride)))
        return [*maps, deep[0], torch.cat(deep[1:], 1)]


def _with_biases_like(trained: dict[str, Tensor], wanted: dict[str, Tensor]) -> dict[str, Tensor]:
    """LeViT has a bias for each offset between two tokens. Offsets unseen take the nearest's."""
    fitted = dict(trained)
    for name, biases in trained.items():
        if name.endswith("attention_biases"):
            old, new = (math.isqrt(table.shape[1]) for table in (biases, wanted[name]))
            nearest = torch.arange(new).clamp_max(old - 1)
            fitted[name] = biases.unflatten(1, (old, old))[:, nearest][:, :, nearest].flatten(1)
    return fitted
