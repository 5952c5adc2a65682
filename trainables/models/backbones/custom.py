"""Backbones that are not in the table: the user's own, and the checks on timm's."""

import torch
from torch import Tensor, nn

from spaces.catalog.heads import Head
from spaces.errors import UserError
from trainables.models.backbones.encoder import STRIDES, Encoder

PROBE_SIZE = 128


class CustomEncoder(Encoder):
    """A module from `add_backbone`. Its channels are found by running it."""

    def __init__(self, name: str, module: nn.Module, head: Head) -> None:
        super().__init__()
        self.model = module
        maps = _probe(module, PROBE_SIZE)
        listed = isinstance(maps, list | tuple) and all(isinstance(x, Tensor) for x in maps)
        sides = [tuple(x.shape[2:]) for x in maps] if listed else None
        wanted = [(PROBE_SIZE // stride,) * 2 for stride in STRIDES]
        if sides not in (wanted, wanted[1:]):
            gave = f"maps of sizes {sides}" if listed else f"a {type(maps).__name__}"
            raise UserError(
                f"The backbone '{name}' must return a list of (N, C, H, W) maps at strides 4, 8, "
                f"16 and 32, with or without one at stride 2 first. For {PROBE_SIZE} pixels it "
                f"gave {gave}."
            )
        stages = zip(STRIDES[-len(maps) :], maps, strict=True)
        self.channels = {stride: x.shape[1] for stride, x in stages if stride <= head.deepest}

    def forward(self, images: Tensor) -> list[Tensor]:
        return list(self.model(images))[: len(self.channels)]


def freeze_unused(encoder: Encoder, head: Head) -> None:
    """Keep parameters that the head does not depend on out of DDP, the optimiser and `params`."""
    with torch.enable_grad():
        maps = _probe(encoder, PROBE_SIZE)
    waiting = [x.grad_fn for s, x in zip(encoder.channels, maps, strict=True) if s in head.reads]
    seen = set()
    while waiting:
        node = waiting.pop()
        if node is not None and node not in seen:
            seen.add(node)
            waiting.extend(parent for parent, _ in node.next_functions)
    used = {id(node.variable) for node in seen if hasattr(node, "variable")}
    for parameter in encoder.parameters():
        if id(parameter) not in used:
            parameter.requires_grad_(False)


def _probe(module: nn.Module, size: int) -> list[Tensor]:
    """Run `module` once, without touching its BatchNorm statistics."""
    module.eval()
    maps: list[Tensor] = module(torch.zeros(1, 3, size, size))
    module.train()
    return maps
