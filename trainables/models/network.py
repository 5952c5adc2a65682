"""A decoder over a backbone. Importing this loads timm and smp, which takes seconds."""

from collections.abc import Callable
from pathlib import Path

import timm
import torch
from torch import Tensor, nn

from spaces.candidate import NO_BACKBONE, Architecture
from spaces.catalog.backbones import BACKBONES, Backbone, backbone_name, backbone_row
from spaces.catalog.compatibility import head_of
from spaces.catalog.heads import HEADS, Head
from spaces.errors import UserError, cause_of
from spaces.names import lookup
from trainables.models.backbones.custom import CustomEncoder, freeze_unused
from trainables.models.backbones.encoder import STRIDES, Encoder, timm_strides
from trainables.models.backbones.pyramids import MobileNetV2, TimmPyramid
from trainables.models.backbones.transformers import LeViT, MixTransformer, PlainTransformer
from trainables.models.backbones.weights import weights_file
from trainables.models.heads.decoders import build_decoder


class Network(nn.Module):
    """Normalisation, a backbone and a decoder."""

    mean: Tensor
    std: Tensor

    def __init__(self, encoder: Encoder, head: str, width: float) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(encoder.mean).view(1, 3, 1, 1))
        self.register_buffer("std", torch.tensor(encoder.std).view(1, 3, 1, 1))
        self.encoder = encoder
        self.strides = [stride for stride in STRIDES if stride <= max(encoder.channels)]
        channels = [3, *(encoder.channels.get(stride, 0) for stride in self.strides)]
        self.decoder, self.output = build_decoder(head, channels, width)

    def forward(self, images: Tensor) -> Tensor:
        x = (images - self.mean) / self.std
        maps = dict(zip(self.encoder.channels, self.encoder(x), strict=True))
        (batch, _, height, width), last = x.shape, maps[self.strides[-1]]
        # smp's decoders expect a map without channels where the backbone has none.
        pyramid = [
            maps[s] if s in maps else last.new_empty(batch, 0, height // s, width // s)
            for s in self.strides
        ]
        return self.output(self.decoder([x, *pyramid]))

    @property
    def output_bias(self) -> Tensor:
        return self.output.get_parameter("0.bias")


def build_network(architecture: Architecture, pretrained: bool) -> Network:
    encoder = _encoder(architecture.backbone, head_of(architecture), architecture.side, pretrained)
    if architecture.scale and getattr(encoder, "only_size", None):
        raise UserError(
            f"{backbone_row(architecture.backbone).title} takes squares of one size only, so it "
            "needs a resolution in place of the scale."
        )
    return Network(encoder, architecture.head, architecture.decoder_width)


def check_backbone(name: str) -> None:
    """Refuse a name that is neither in the table nor one of timm's."""
    if name in BACKBONES or name == NO_BACKBONE:
        return
    model, dot, _ = name.partition(".")
    if not timm.is_model(model):
        near = lookup("backbone", model, [*BACKBONES, *timm.list_models()])
        raise UserError(f"Unknown backbone '{name}'. Did you mean '{near}'?")
    if dot and name not in (tagged := timm.list_pretrained(f"{model}.*")):
        raise UserError(f"timm has no weights '{name}'. It has: {', '.join(tagged) or 'none'}.")


def fetch_weights(backbone: str) -> None:
    """Download a backbone's pretrained weights, and check that they load."""
    if backbone == NO_BACKBONE:
        return
    try:
        _encoder(backbone, HEADS["unet"], 256, pretrained=True)
    except UserError:
        raise
    except Exception as error:
        row = backbone_row(backbone)
        way_out = "" if row.factory else f" If {weights_file(row)} is damaged, delete it."
        raise UserError(
            f"The pretrained weights of {row.title} do not load: {cause_of(error)}.{way_out}"
        ) from error


def add_backbone(name: str, factory: Callable[[bool], nn.Module]) -> None:
    key = backbone_name(name)
    if key == NO_BACKBONE or (key in BACKBONES and BACKBONES[key].factory is None):
        raise UserError(f"The backbone name '{name}' is taken. Choose another.")
    BACKBONES[key] = Backbone(name, "own", 0.0, dilates=False, tested=False, factory=factory)


def _encoder(name: str, head: Head, resolution: int, pretrained: bool) -> Encoder:
    check_backbone(name)
    backbone = backbone_row(name)
    encoder: Encoder
    if backbone.factory:
        encoder = CustomEncoder(name, backbone.factory(pretrained), head)
    else:
        weights = weights_file(backbone) if pretrained else None
        encoder = _adapted(backbone, head, resolution, weights)
    if not backbone.tested:
        freeze_unused(encoder, head)
    return encoder


def _adapted(backbone: Backbone, head: Head, resolution: int, weights: Path | None) -> Encoder:
    """The stages of `backbone` that `head` reads, and no others."""
    if backbone.family == "mit":
        return MixTransformer(backbone, head, weights)
    if backbone == BACKBONES["mobilenetv2"]:
        return MobileNetV2(backbone, head, weights)
    if backbone.family == "levit":
        return LeViT(backbone, head, resolution, weights)
    adapter = PlainTransformer if len(set(timm_strides(backbone.source))) == 1 else TimmPyramid
    encoder = adapter(backbone, head, resolution, weights)
    config = encoder.model.pretrained_cfg
    encoder.mean, encoder.std = config["mean"], config["std"]
    return encoder
