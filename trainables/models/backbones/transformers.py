"""Adapters for MiT, ViT and LeViT, which timm does not offer as pyramids."""

import math
from pathlib import Path

import torch
from safetensors.torch import load_file
from segmentation_models_pytorch.encoders import get_encoder
from torch import Tensor, nn

from spaces.catalog.backbones import Backbone
from spaces.catalog.heads import Head
from trainables.models.backbones.encoder import (
    STRIDES,
    Encoder,
    at_stride,
    create_timm,
    resized,
    timm_strides,
)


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
        reductions = timm_strides(backbone.source)
        strides = [stride for stride in head.reads if stride > 2]
        blocks = [math.ceil(len(reductions) * STRIDES.index(stride) / 4) - 1 for stride in strides]
        size = math.ceil(resolution / reductions[0]) * reductions[0]  # Whole patches.
        self.only_size = None if backbone.options.get("dynamic_img_size") else size
        self.model = create_timm(
            backbone, weights, features_only=True, out_indices=blocks, img_size=size
        )
        inner = self.model.feature_info.channels()[0]
        self.channels = {stride: inner * stride // 32 for stride in strides}
        self.projections = nn.ModuleList(nn.Conv2d(inner, c, 1) for c in self.channels.values())
        self.strides = [min(stride, head.output_stride) for stride in strides]

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = self.model(resized(images, [self.only_size] * 2) if self.only_size else images)
        taps = zip(maps, self.projections, self.strides, strict=True)
        return [at_stride(project(x), images, stride) for x, project, stride in taps]


class LeViT(Encoder):
    """Its stem gives strides 2 to 8, its first stage 16, and its other two together 32."""

    def __init__(
        self, backbone: Backbone, head: Head, resolution: int, weights: Path | None
    ) -> None:
        super().__init__()
        model = create_timm(backbone, None, img_size=resolution, num_classes=0)
        if weights:
            trained = create_timm(backbone, weights, num_classes=0).state_dict()
            model.load_state_dict(_with_biases_like(trained, model.state_dict()))
        self.mean, self.std = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
        stem = list(model.stem)
        self.taps = nn.ModuleList(nn.Sequential(*stem[n : n + 2]) for n in (0, 2, 4))
        self.channels = {2 ** (n + 1): stem[2 * n].linear.out_channels for n in range(3)}
        self.stages = nn.ModuleList()
        if head.deepest > 8:
            self.embed, self.stages = stem[6], nn.ModuleList(model.stages)
            self.channels |= {16: model.embed_dim[0], 32: sum(model.embed_dim[1:])}
        self.resolution, self.output_stride = resolution, head.output_stride
        # In eval mode timm caches the biases, and drops them in `train` but not on loading others.
        self.register_load_state_dict_post_hook(_drop_cached_biases)

    def forward(self, images: Tensor) -> list[Tensor]:
        x = images
        maps = [x := tap(x) for tap in self.taps]
        if not self.stages:
            return maps
        x = resized(x, [self.resolution // 8] * 2)  # Its attention biases fit one size only.
        x, deep = self.embed(x).flatten(2).transpose(1, 2), []
        for stage, stride in zip(self.stages, (16, 32, 32), strict=True):
            x = stage(x)
            side = math.isqrt(int(x.shape[1]))
            grid = x.transpose(1, 2).unflatten(2, (side, side))
            deep.append(at_stride(grid, images, min(stride, self.output_stride)))
        return [*maps, deep[0], torch.cat(deep[1:], 1)]


def _drop_cached_biases(module: nn.Module, keys: object) -> None:
    module.train(module.training)


def _with_biases_like(trained: dict[str, Tensor], wanted: dict[str, Tensor]) -> dict[str, Tensor]:
    """LeViT has a bias for each offset between two tokens. Offsets unseen take the nearest's."""
    fitted = dict(trained)
    for name, biases in trained.items():
        if name.endswith("attention_biases"):
            old, new = (math.isqrt(table.shape[1]) for table in (biases, wanted[name]))
            nearest = torch.arange(new).clamp_max(old - 1)
            fitted[name] = biases.unflatten(1, (old, old))[:, nearest][:, :, nearest].flatten(1)
    return fitted
