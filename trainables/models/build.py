"""From an architecture to a network that maps RGB in 0..1 to logits of the same size."""

from collections.abc import Callable

import timm
import torch
from torch import Tensor, nn

from spaces.backbones import BACKBONES, Backbone, backbone_name, backbone_row
from spaces.candidate import NO_BACKBONE, Architecture
from spaces.errors import UserError
from spaces.heads import HEADS, Head
from spaces.names import lookup
from spaces.pairs import why_not
from trainables.models.crown import NETWORKS
from trainables.models.decoders import build_decoder
from trainables.models.encoders import Encoder, build_encoder, resized
from trainables.models.foreign import OwnEncoder, freeze_unused
from trainables.models.indices import VegetationIndex
from trainables.models.weights import weights_file


class Network(nn.Module):
    """Normalisation, a backbone and a decoder."""

    mean: Tensor
    std: Tensor

    def __init__(self, encoder: Encoder, head: str, width: float) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(encoder.mean).view(1, 3, 1, 1))
        self.register_buffer("std", torch.tensor(encoder.std).view(1, 3, 1, 1))
        self.encoder = encoder
        channels = [3, *({2: 0} | encoder.channels).values()]
        self.decoder, self.output = build_decoder(head, channels, width)

    def forward(self, images: Tensor) -> Tensor:
        x = (images - self.mean) / self.std
        size = self.encoder.input_size
        maps = self.encoder(resized(x, (size, size)) if size else x)
        if 2 not in self.encoder.channels:  # smp's decoders expect an empty map in its place.
            first = maps[0]
            maps = [
                first.new_empty(first.shape[0], 0, 2 * first.shape[2], 2 * first.shape[3]),
                *maps,
            ]
        return self.output(self.decoder([x, *maps]))


def build_model(architecture: Architecture, pretrained: bool) -> nn.Module:
    """A network from (N, 3, R, R) to (N, 1, R, R). `pretrained` applies to its backbone.

    It also takes other sizes that `why_not` allows, for multi-scale training and prediction.
    """
    if reason := why_not(architecture, batch_size=2):
        raise UserError(f"{reason}.")
    head = HEADS[architecture.head]
    if not head.trains:
        return VegetationIndex(architecture.head)
    if not head.takes_backbone:
        return NETWORKS[architecture.head](architecture.decoder_width)
    encoder = _encoder(architecture.backbone, head, architecture.resolution, pretrained)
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
    if backbone != NO_BACKBONE:
        _encoder(backbone, HEADS["unet"], 224, pretrained=True)


def add_backbone(name: str, factory: Callable[[bool], nn.Module]) -> None:
    """Make `name` usable as a backbone.

    `factory(pretrained)` returns a module that takes images with ImageNet's normalisation and
    returns a list of (N, C, H, W) maps at strides 4, 8, 16 and 32, or 2, 4, 8, 16 and 32.
    """
    key = backbone_name(name)
    if key == NO_BACKBONE or (key in BACKBONES and BACKBONES[key].factory is None):
        raise UserError(f"The backbone name '{name}' is taken. Choose another.")
    BACKBONES[key] = Backbone(name, "own", 0.0, dilates=False, factory=factory)


def _encoder(name: str, head: Head, resolution: int, pretrained: bool) -> Encoder:
    check_backbone(name)
    backbone = backbone_row(name)
    encoder: Encoder
    if backbone.factory:
        encoder = OwnEncoder(name, backbone.factory(pretrained), head)
    else:
        weights = weights_file(backbone) if pretrained else None
        encoder = build_encoder(backbone, head, resolution, weights)
    if backbone.family in ("own", "timm"):
        freeze_unused(encoder, resolution)
    return encoder
