"""Ways around oneDNN's slow gradients for depthwise convolutions in bfloat16, on a CPU.

Only the plain 3x3 case has fast kernels. The others take 5 to 30 times as long as they do here.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d


def speed_up(model: nn.Module) -> None:
    for conv in model.modules():
        if not isinstance(conv, nn.Conv2d) or conv.groups == 1:
            continue
        if (conv.kernel_size, conv.stride, conv.dilation) != ((3, 3), (1, 1), (1, 1)):
            method = _by_forward_kernels if _keeps_its_size(conv) else _in_float32
            conv.forward = partial(method, conv)  # type: ignore[method-assign]


def _keeps_its_size(conv: nn.Conv2d) -> bool:
    """Whether it is depthwise and square, with stride 1 and zero padding that keeps the size."""
    side, dilation = conv.kernel_size[0], conv.dilation[0]
    wanted = [(value, value) for value in (side, dilation, 1, dilation * (side - 1) / 2)]
    return (
        type(conv) is nn.Conv2d
        and conv.groups == conv.in_channels == conv.out_channels
        and conv.padding_mode == "zeros"
        and side % 2 == 1
        and [conv.kernel_size, conv.dilation, conv.stride, conv.padding] == wanted
    )


def _in_float32(conv: nn.Conv2d, maps: Tensor) -> Tensor:
    with torch.autocast("cpu", enabled=False):
        return type(conv).forward(conv, maps.float()).to(maps.dtype)


def _by_forward_kernels(conv: nn.Conv2d, maps: Tensor) -> Tensor:
    if not torch.is_autocast_enabled("cpu"):  # Final scores take the same path as predictions.
        return nn.Conv2d.forward(conv, maps)
    maps, weight, dilation = maps.bfloat16(), conv.weight.bfloat16(), conv.dilation[0]
    if dilation >= max(maps.shape[2:]):  # As in DeepLab: all taps but the centre meet padding.
        centre = weight.shape[2] // 2
        result = maps * weight[:, :, centre, centre, None]
    else:
        result = Depthwise.apply(maps, weight, dilation)
    return result if conv.bias is None else result + conv.bias.bfloat16()[:, None, None]


class Depthwise(torch.autograd.Function):
    """Each gradient is itself computed as a forward convolution."""

    @staticmethod
    def forward(context: Any, maps: Tensor, weight: Tensor, dilation: int) -> Tensor:
        context.save_for_backward(maps, weight)
        context.dilation, context.padding = dilation, dilation * (weight.shape[2] // 2)
        return conv2d(maps, weight, None, 1, context.padding, dilation, len(weight))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        maps, weight = context.saved_tensors
        dilation, padding = context.dilation, context.padding
        count, channels, height, width = maps.shape
        of_maps = conv2d(gradient, weight.flip(2, 3), None, 1, padding, dilation, channels)
        # Every channel of every image is convolved with its own gradient, in steps of the dilation.
        planes = maps.permute(2, 3, 0, 1).reshape(1, height, width, -1).permute(0, 3, 1, 2)
        kernels = gradient.reshape(-1, 1, height, width)
        by_image = conv2d(planes, kernels, None, dilation, padding, 1, len(kernels))
        return of_maps, by_image.reshape(count, *weight.shape).sum(0), None
