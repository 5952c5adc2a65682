"""Twig: a U-shaped network of depthwise separable blocks, from a few thousand parameters up.

It has no pooling or attention over its input, so what it learns on crops holds on whole photos.
Its finest level has stride 2, which costs a quarter of what stride 1 would, and the output layer
draws each of that level's four pixels on its own (Shi et al., CVPR 2016).
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainables.models.width import scaled

# By level, at width 1. A level has a quarter of the pixels of the one above, so depth is cheap.
CHANNELS = (16, 24, 36, 54, 80, 80, 80)
NEW_GAIN = 1e-3


def _pointwise(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 1, bias=False), nn.BatchNorm2d(outputs)]


def _separable(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    depthwise = nn.Conv2d(inputs, inputs, kernel, stride, kernel // 2, groups=inputs, bias=False)
    return nn.Sequential(depthwise, *_pointwise(inputs, outputs), nn.ReLU(inplace=True))


def _stem(outputs: int) -> list[nn.Module]:
    convolution = nn.Conv2d(3, outputs, 4, 2, 1, bias=False)
    # A random filter mostly measures brightness, which drowns a faint line. So half of them start
    # with no response to an even colour.
    with torch.no_grad():
        edges = convolution.weight[: outputs // 2]
        edges -= edges.mean((2, 3), keepdim=True)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


class Residual(nn.Module):
    def __init__(self, channels: int, kernel: int = 3) -> None:
        super().__init__()
        self.branch = _separable(channels, channels, kernel)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.branch(x)


class Twig(nn.Module):
    def __init__(self, width: float, depth: int) -> None:
        super().__init__()
        channels = [scaled(count, width) for count in CHANNELS[:depth]]
        self.encoder = nn.ModuleList([nn.Sequential(*_stem(channels[0]), Residual(channels[0]))])
        self.laterals, self.decoder = nn.ModuleList(), nn.ModuleList()
        for level in range(1, depth):
            above, own = channels[level - 1 : level + 1]
            blocks = [Residual(own), Residual(own, kernel=5)] if level > 1 else [Residual(own)]
            self.encoder.append(nn.Sequential(_separable(above, own, stride=2), *blocks))
            self.laterals.insert(0, nn.Sequential(*_pointwise(own, above)))
            self.decoder.insert(0, Residual(above))
        self.output = nn.Conv2d(channels[0], 4, 1)

    @property
    def output_bias(self) -> Tensor | None:
        return self.output.bias

    def aligned(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The weights of a Twig of any depth, under the names of this one's same levels."""
        theirs = len({name.split(".")[1] for name in weights if name.startswith("encoder.")})
        added, renamed = len(self.encoder) - theirs, {}
        for name, tensor in weights.items():
            part, _, rest = name.partition(".")
            if part in ("laterals", "decoder"):  # These count from the deepest level.
                level, _, rest = rest.partition(".")
                rest = f"{int(level) + added}.{rest}"
            renamed[f"{part}.{rest}"] = tensor
        if added > 0:  # The new layers join in through small gains. Before a ReLU, 0 would stay 0.
            for gain in (f"laterals.{added - 1}.1.weight", f"decoder.{added - 1}.branch.2.weight"):
                renamed[gain] = torch.full_like(self.get_parameter(gain), NEW_GAIN)
        return renamed

    def forward(self, images: Tensor) -> Tensor:
        x = images - 0.5
        skips = [x := level(x) for level in self.encoder][:-1]
        for lateral, block in zip(self.laterals, self.decoder, strict=True):
            x = block(skips.pop() + F.interpolate(lateral(x), scale_factor=2.0))
        return F.pixel_shuffle(self.output(x), 2)
