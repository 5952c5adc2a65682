"""The five networks of Jodas et al., "Deep Learning Semantic Segmentation Models for Detecting
the Tree Crown Foliage" (VISAPP 2023).

At width 1 they have the parameter counts of its Table 7. The paper does not state the 5x5
bottleneck kernel or where the residual starts: both follow from those counts.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainables.models.width import scaled


class BlockAttention(nn.Module):
    """CBAM (Woo et al., 2018): a gate for each channel, then one for each pixel."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(1, channels // 8)
        self.channel = nn.Sequential(
            nn.Linear(channels, hidden, bias=False),
            nn.ReLU(),
            nn.Linear(hidden, channels, bias=False),
        )
        self.pixel = nn.Sequential(nn.Conv2d(2, 1, 3, padding=1), nn.BatchNorm2d(1))

    def forward(self, x: Tensor) -> Tensor:
        gate = self.channel(x.mean((2, 3))) + self.channel(x.amax((2, 3)))
        x = x * gate.sigmoid()[:, :, None, None]
        pooled = torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], 1)
        return x * self.pixel(pooled).sigmoid()


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def _unit(
    inputs: int, outputs: int, kernel: int = 3, depthwise: bool = False, attention: bool = False
) -> nn.Sequential:
    layers: list[nn.Module]
    if depthwise:
        layers = [
            nn.Conv2d(inputs, inputs, kernel, padding=kernel // 2, groups=inputs),
            nn.Conv2d(inputs, outputs, 1),
        ]
    else:
        layers = [nn.Conv2d(inputs, outputs, 3, padding=1)]
    if attention:
        layers.append(BlockAttention(outputs))
    return nn.Sequential(*layers, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class CrownUNet(nn.Module):
    """UN1 to UN4, which add depthwise convolutions, residuals and attention in turn."""

    def __init__(
        self, width: float, depthwise: bool = False, residual: bool = False, attention: bool = False
    ) -> None:
        super().__init__()

        def block(inputs: int, outputs: int, kernel: int = 3) -> nn.Sequential:
            units = (_unit(c, outputs, kernel, depthwise, attention) for c in (inputs, outputs))
            return nn.Sequential(*units)

        def level(inputs: int, outputs: int, kernel: int = 3) -> nn.Sequential:
            layers = block(inputs, outputs, kernel)
            return layers.append(Residual(block(outputs, outputs, kernel))) if residual else layers

        *channels, deepest = (scaled(64 * 2**depth, width) for depth in range(5))
        self.down = nn.ModuleList(level(a, b) for a, b in pairwise([3, *channels]))
        self.bottleneck = nn.Sequential(level(channels[-1], deepest, kernel=5), nn.Dropout(0.3))
        rising = list(pairwise([deepest, *reversed(channels)]))
        self.up = nn.ModuleList(
            nn.ConvTranspose2d(a, b, 3, stride=2, padding=1, output_padding=1) for a, b in rising
        )
        self.merge = nn.ModuleList(block(2 * b, b) for _, b in rising)
        self.output = nn.Conv2d(channels[0], 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for level in self.down:
            skips.append(level(x))
            x = F.max_pool2d(skips[-1], 2)
        x = self.bottleneck(x)
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([up(x), skips.pop()], 1))
        return self.output(x)


def _unpool(x: Tensor, indices: Tensor) -> Tensor:
    """`max_unpool2d`, written out because that cannot be traced."""
    batch, channels, height, width = x.shape
    flat = x.new_zeros(batch, channels, 4 * height * width)
    flat = flat.scatter(2, indices.flatten(2), x.flatten(2))
    return flat.view(batch, channels, 2 * height, 2 * width)


class SegNet(nn.Module):
    """Badrinarayanan et al. (2017): VGG16, mirrored by a decoder that unpools to the maxima."""

    DOWN = ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512), (512, 512, 512))
    UP = ((512, 512, 512), (512, 512, 256), (256, 256, 128), (128, 64), (64,))

    def __init__(self, width: float) -> None:
        super().__init__()
        stages, inputs = [], 3
        for stage in self.DOWN + self.UP:
            channels = [inputs, *(scaled(c, width) for c in stage)]
            stages.append(nn.Sequential(*(_unit(a, b) for a, b in pairwise(channels))))
            inputs = channels[-1]
        self.down, self.up = nn.ModuleList(stages[:5]), nn.ModuleList(stages[5:])
        self.output = nn.Sequential(nn.Conv2d(inputs, 1, 1), nn.BatchNorm2d(1))

    def forward(self, x: Tensor) -> Tensor:
        maxima = []
        for stage in self.down:
            x, indices = F.max_pool2d(stage(x), 2, return_indices=True)
            maxima.append(indices)
        for stage in self.up:
            x = stage(_unpool(x, maxima.pop()))
        return self.output(x)


NETWORKS = {
    "un1": lambda width: CrownUNet(width),
    "un2": lambda width: CrownUNet(width, depthwise=True),
    "un3": lambda width: CrownUNet(width, depthwise=True, residual=True),
    "un4": lambda width: CrownUNet(width, depthwise=True, residual=True, attention=True),
    "segnet": lambda width: SegNet(width),
}
