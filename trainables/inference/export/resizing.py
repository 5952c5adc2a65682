"""The resizing of `Pyramid.photo` and `to_grid`, in operators that every ONNX runtime has.

ONNX cannot average areas. So each output line gathers the few input lines that it covers, and
weighs them. Lengths are tensors throughout, so that a trace holds for photos of any size.
A photo is read in bands, and a mask is written in bands, so that neither is ever whole in float32.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple, cast

import torch
from torch import Tensor

from spaces.candidate import Size

_MOST_HALVINGS = 8
# In levels, on average. OpenCV rounds bytes up when it halves, and cuts bits off when bilinear.
_HALVING_BIAS, _BILINEAR_BIAS = 1 / 8, -1 / 8


class Taps(NamedTuple):
    """For each output line along one axis, the input lines that it reads and their weights."""

    lines: Tensor
    weights: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        """From (input lines, N) of any type to float32 (output lines, N), or with planes first."""
        read = x[self.lines] if x.dim() == 2 else x[:, self.lines]
        return (self.weights[:, None] @ read.float()).flatten(x.dim() - 2, x.dim() - 1)

    def bands(self, count: int) -> Iterator["Taps"]:
        """Equal parts. The last line is repeated to fill them, so that none is ever empty."""
        total = _length(self.lines.shape[0])
        places = _up_to((total / count).ceil() * count)
        chosen = torch.min(places, total - 1).long().view(count, -1)
        lines, weights = self.lines[chosen], self.weights[chosen]
        return (Taps(lines[band], weights[band]) for band in range(count))


def to_network(image: Tensor, size: Size, bands: int) -> Tensor:
    """What the network sees, (1, 3, h, w), of uint8 (H, W, 3) or of float32 (1, 3, H, W)."""
    if size == 1:
        return image.permute(2, 0, 1)[None].float() / 255 if _is_bytes(image) else image
    height, width = _sides(image)
    if isinstance(size, int):
        return _to_square(_halved(image, size, bands), size).round()[None] / 255
    # In float64, to round as Python does.
    high, wide = ((side.double() * size).round().float().clamp(min=1) for side in (height, width))
    before, after = torch.stack([height, width]), torch.stack([high, wide])
    bias = _BILINEAR_BIAS if size > 1 else _halving_bias(before, after)
    rows, columns = _area(height, high), _area(width, wide)
    return _resampled(image, rows, columns, bands, lambda x: (x + bias).round() / 255)


def to_mask(logits: Tensor, image: Tensor, level: float, bands: int) -> Tensor:
    """Uint8 (H, W): 255 where `logits` (h, w), resized bilinearly, are above `level`."""
    (height, width), (high, wide) = _sides(image), map(_length, logits.shape)
    widened = _box(wide, width, 1)(logits.t()).t()
    parts = [as_mask(band(widened), level) for band in _box(high, height, 1).bands(bands)]
    return torch.cat(parts)[: height.long()]


def as_mask(logits: Tensor, level: float) -> Tensor:
    return ((logits > level).float() * 255).byte()


def _is_bytes(image: Tensor) -> bool:
    return image.dtype == torch.uint8


def _sides(image: Tensor) -> tuple[Tensor, Tensor]:
    height, width = image.shape[:2] if _is_bytes(image) else image.shape[2:]
    return _length(height), _length(width)


def _length(side: int | Tensor) -> Tensor:
    """Under the tracer a side is a tensor already, and `torch.tensor` would make it a constant."""
    return side.float() if isinstance(side, Tensor) else torch.tensor(float(side))


def _as_int(length: Tensor) -> int:
    """PyTorch takes a tensor in place of an int, and only a tensor stays free in a trace."""
    return cast(int, length.long())


def _up_to(count: Tensor) -> Tensor:
    return torch.arange(_as_int(count)).float()


def _box(length: Tensor, count: Tensor, width: Tensor | int) -> Taps:
    """Each of `count` lines averages `width` of the input. A width of 1 is bilinear resizing."""
    start = (_up_to(count)[:, None] + 0.5) * (length / count) - width / 2
    first, end = start.floor(), start + width
    lines = first + _up_to((end.ceil() - first).max())
    return Taps(torch.min(lines.clamp(min=0), length - 1).long(), _overlap(lines, start, width))


def _overlap(lines: Tensor, start: Tensor, width: Tensor | int) -> Tensor:
    """Each line's share of the stretch from `start`."""
    return (torch.min(lines + 1, start + width) - torch.max(lines, start)).clamp(min=0) / width


def _area(length: Tensor, count: Tensor) -> Taps:
    """Area averaging, or bilinear resizing where the axis grows."""
    return _box(length, count, (length / count).clamp(min=1))


def _resampled(
    image: Tensor, rows: Taps, columns: Taps, bands: int, finish: Callable[[Tensor], Tensor]
) -> Tensor:
    """(1, 3, h, w). `finish` gets each band's levels, from 0 to 255, while in the cache."""
    width, high, wide = _as_int(_sides(image)[1]), rows.lines.shape[0], columns.lines.shape[0]
    source, parts = image.flatten(1) if _is_bytes(image) else image.squeeze(0), []
    for band in rows.bands(bands):
        lines = band(source) if _is_bytes(image) else band(source).flatten(0, 1) * 255
        # Gathering is fast only for whole rows in memory, so the columns are turned into rows.
        narrowed = columns(lines.t().reshape(width, -1))
        parts.append(finish(narrowed).t().reshape(1, 3, -1, wide))
    return torch.cat(parts, 2)[:, :, :high]


def _halved(image: Tensor, side: int, bands: int) -> Tensor:
    """`Pyramid.at_least(side)`, in one pass over the photo."""
    levels, bias = [torch.stack(_sides(image))], torch.zeros(())
    for _ in range(_MOST_HALVINGS):
        last = levels[-1]
        levels.append((last / (1 + (last.min() >= 2 * side).float())).floor())
        bias = bias + _halving_bias(last, levels[-1])
    rows, columns = (_in_turn([level[axis] for level in levels]) for axis in (0, 1))
    return _resampled(image, rows, columns, bands, lambda x: (x + bias).round()).squeeze(0)


def _halving_bias(before: Tensor, after: Tensor) -> Tensor:
    return ((before - 2 * after).abs().sum() < 1).float() * _HALVING_BIAS


def _in_turn(lengths: list[Tensor]) -> Taps:
    """Area averaging from each length to the next, traced back from the last to the first."""
    lines = first = _up_to(lengths[-1])[:, None]
    end, weights = first + 1, torch.ones_like(first)
    for short, long in pairwise(reversed(lengths)):
        ratio = long / short
        starts = (lines * ratio)[:, :, None]
        first, end = (first * ratio).floor(), (end * ratio).ceil()
        lines = first + _up_to((end - first).max())
        weights = (weights[:, None] @ _overlap(lines[:, None], starts, ratio)).flatten(1)
    return Taps(torch.min(lines, lengths[0] - 1).long(), weights)


def _to_square(level: Tensor, side: int) -> Tensor:
    """The rest of `Pyramid.photo`: a blur and a bilinear resize, or area averaging if it is far."""
    count, sides = torch.tensor(float(side)), [_length(own) for own in level.shape[1:]]
    is_far = (torch.max(*sides) >= 3 * side).float()
    ratios = [(length / count).clamp(min=1) for length in sides]
    for length, ratio in zip(sides, ratios, strict=True):
        level = _blur(length, (1 - is_far) * (ratio * ratio - 1) / 24)(level).transpose(1, 2)
    level = level.round()
    for length, ratio in zip(sides, ratios, strict=True):
        level = _box(length, count, 1 + is_far * (ratio - 1))(level).transpose(1, 2)
    return level + (1 - is_far) * _BILINEAR_BIAS


def _blur(length: Tensor, outer: Tensor) -> Taps:
    """Three taps, mirrored at the ends. For bytes, OpenCV's weights are in steps of 1/256."""
    near = _up_to(length)[:, None] + torch.tensor([-1, 0, 1.0])
    last = length - 1
    lines = (last - (last - near.abs()).abs()).clamp(min=0)
    weights = (outer * 256).round() / 256 * torch.tensor([[1, -2, 1.0]]) + torch.tensor([0, 1, 0.0])
    return Taps(lines.long(), weights)
