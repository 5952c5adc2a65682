"""From an architecture to a network that maps RGB in 0..1 to logits of the same size."""

import torch
from torch import nn

from spaces.candidate import Architecture
from spaces.catalog.compatibility import head_of, why_not
from spaces.errors import UserError
from trainables.models.heads.crown import NETWORKS
from trainables.models.heads.indices import VegetationIndex
from trainables.models.heads.twig import Twig


def build_model(architecture: Architecture, pretrained: bool) -> nn.Module:
    """A network from (N, 3, H, W) to (N, 1, H, W). `pretrained` applies to its backbone.

    It takes any height and width that `why_not` allows as the side of a square.
    """
    if reason := why_not(architecture, batch_size=2):
        raise UserError(f"{reason}.")
    head = head_of(architecture)
    if not head.trains:
        return VegetationIndex(architecture.head)
    if architecture.head == "twig":
        return Twig(architecture.decoder_width, depth=len(head.reads))
    if not head.takes_backbone:
        return NETWORKS[architecture.head](architecture.decoder_width)

    from trainables.models.network import build_network

    return build_network(architecture, pretrained)


def init_output_bias(model: nn.Module, foreground_share: float) -> None:
    """Set a new model's output bias so that it starts by predicting this share of foreground.

    From one half, a narrow decoder spends its first hundred steps learning that cracks are rare.
    The crown networks are left as published.
    """
    if (bias := getattr(model, "output_bias", None)) is not None:
        nn.init.constant_(bias, torch.tensor(foreground_share).logit(eps=0.01).item())
