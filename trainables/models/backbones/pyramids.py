"""Adapters for timm's backbones whose stages already form a pyramid."""

from pathlib import Path
from typing import Any

import timm
from torch import Tensor, nn

from spaces.catalog.backbones import Backbone
from spaces.catalog.heads import Head
from spaces.errors import UserError
from trainables.models.backbones.encoder import (
    STRIDES,
    Encoder,
    at_stride,
    create_timm,
    resized,
    timm_strides,
)


class TimmPyramid(Encoder):
    """A timm model whose stages halve the size: CNNs, Swin and their like."""

    def __init__(
        self, backbone: Backbone, head: Head, resolution: int, weights: Path | None
    ) -> None:
        super().__init__()
        reductions = timm_strides(backbone.source)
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
            options["img_size"] = resolution
        self.only_size = options.get("img_size")
        self.strides = [min(stride, head.output_stride) for stride in taps]
        self.model = create_timm(backbone, weights, **options)
        self.channels = dict(zip(taps, self.model.feature_info.channels(), strict=True))
        self.channels_last = getattr(self.model, "output_fmt", None) == "NHWC"
        if isinstance(
            self.model, timm.models.EfficientNetFeatures | timm.models.MobileNetV3Features
        ):
            # These two run all their stages, whichever are asked for.
            last = self.model.feature_info.get_dicts()[-1]["stage"]
            self.model.blocks = self.model.blocks[:last]

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = self.model(resized(images, [self.only_size] * 2) if self.only_size else images)
        if self.channels_last:
            maps = [x.permute(0, 3, 1, 2) for x in maps]
        if self.only_size:
            maps = [at_stride(x, images, s) for x, s in zip(maps, self.strides, strict=True)]
        return maps


class MobileNetV2(Encoder):
    """With the 1280-channel layer that the branch paper's has, and timm's feature build drops."""

    def __init__(self, backbone: Backbone, head: Head, weights: Path | None) -> None:
        super().__init__()
        model = create_timm(backbone, weights, num_classes=0, output_stride=head.output_stride)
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
