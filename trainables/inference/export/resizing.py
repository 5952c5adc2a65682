"""The resizing of `Pyramid.photo` and `to_grid`, in operators that every ONNX runtime has.

ONNX cannot average areas. So each output line gathers the few input lines that it covers, and
weighs them. It rounds where and as OpenCV does, since one level moves the edge of a faint stroke.
Lengths are tensors throughout, so that a trace holds for photos of any size.
A photo is read in bands, and a mask is written in bands, so that neither is ever whole in float32.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple, cast

import torch
from torch import Tensor

from spaces.candidate import Size

_MOST_HALVINGS = 7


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


def to_network(image: Tensor, size: Size, bands: int, fixed: bool) -> Tensor:
    """What the network sees, (1, 3, h, w), of uint8 (H, W, 3) or of float32 (1, 3, H, W).

    With `fixed`, a trace need only hold for this photo's size.
    """
    if isinstance(size, int):
        return _to_square(_halved(image, size, bands, fixed), size)
    # In float64, to round as Python does.
    shape = torch.stack([(side.double() * size).round().float() for side in _sides(image)])
    if size < 1:
        return _shrunk(image, shape.clamp(min=1), bands)
    planes = image.permute(2, 0, 1)[None].float() / 255 if _is_bytes(image) else image
    return planes if size == 1 else _bilinear(planes, shape[0], shape[1])


def to_mask(logits: Tensor, image: Tensor, level: float, bands: int) -> Tensor:
    """Uint8 (H, W): 255 where `logits` (h, w), resized bilinearly, are above `level`."""
    (height, width), (high, wide) = _sides(image), map(_length, logits.shape)
    widened = _box(wide, width, 1)(logits.t()).t()
    parts = [as_mask(band(widened), level) for band in _box(high, height, 1).bands(bands)]
    return torch.cat(parts)[: height.long()]


def as_mask(logits: Tensor, level: float) -> Tensor:
    return ((logits > level).float() * 255).byte()


def _shrunk(image: Tensor, shape: Tensor, bands: int) -> Tensor:
    """By area averaging. OpenCV rounds a half up where it halves, and otherwise to even."""
    height, width = _sides(image)
    is_halved = ((torch.stack([height, width]) - 2 * shape).abs().sum() < 1).float()
    return _resampled(image, _area(height, shape[0]), _area(width, shape[1]), bands, is_halved / 8)


def _halved(image: Tensor, side: int, bands: int, fixed: bool) -> Tensor:
    """`Pyramid.at_least(side)`. For any size, it makes every level and keeps one."""
    shape = torch.stack(_sides(image))
    factors = 2.0 ** torch.arange(1, _MOST_HALVINGS + 1).float()
    needed = (factors * side < shape.min() + 1).float().sum()
    # The first level is the photo itself, if that is small.
    shapes = [(shape / (1 + needed.clamp(max=1))).floor()]
    levels = [_shrunk(image, shapes[0], bands)]
    for _ in range(1, int(needed) if fixed else _MOST_HALVINGS):
        shapes.append((shapes[-1] / 2).floor().clamp(min=1))
        levels.append(_shrunk(levels[-1], shapes[-1], math.ceil(bands / 4 ** len(levels))))
    if fixed:
        return levels[-1]
    place = (needed - 1).clamp(min=0).long()
    high, wide = (_as_int(torch.stack(shapes)[place][axis]) for axis in (0, 1))
    kept = [level[:, :, : high * (place == own).long()] for own, level in enumerate(levels)]
    return torch.cat([level.flatten() for level in kept]).reshape(1, 3, high, wide)


def _to_square(level: Tensor, side: int) -> Tensor:
    """The rest of `Pyramid.photo`: a blur, or area averaging if it is far, then bilinear."""
    count, sides = torch.tensor(float(side)), _sides(level)
    is_far = (torch.max(*sides) > 3 * side - 1).float()

    def along(length: Tensor) -> Taps:
        ratio, last = (length / count).clamp(min=1), length - 1
        area = _area(length, length - is_far * (length - count).clamp(min=0))
        # The blur mirrors the ends, and its weights are in steps of 1/256.
        outer = ((1 - is_far) * (ratio * ratio - 1) / 24 * 256).round() / 256
        near = area.lines[:, :1].float() + torch.tensor([-1.0, 1.0])
        near = (last - (last - near.abs()).abs()).clamp(min=0)
        weights = [area.weights * (1 - 2 * outer), torch.ones_like(near) * outer]
        return Taps(torch.cat([area.lines, near.long()], 1), torch.cat(weights, 1))

    half_up = (1 - is_far) / 8192
    return _bilinear(_resampled(level, along(sides[0]), along(sides[1]), 1, half_up), count, count)


def _resampled(image: Tensor, rows: Taps, columns: Taps, bands: int, bias: Tensor) -> Tensor:
    """(1, 3, h, w) from 0 to 1, rounded to whole levels after `bias` is added to them."""
    width, high, wide = _as_int(_sides(image)[1]), rows.lines.shape[0], columns.lines.shape[0]
    source, parts = image.flatten(1) if _is_bytes(image) else image.squeeze(0), []
    for band in rows.bands(bands):
        lines = band(source) if _is_bytes(image) else band(source).flatten(0, 1)
        # Gathering is fast only for whole rows in memory, so the columns are turned into rows.
        x = columns(lines.t().reshape(width, -1))
        if not _is_bytes(image):  # Dividing by 255 was inexact, and a half must stay a half.
            x = (x * (255 * 4096)).round() / 4096
        parts.append(((x + bias).round() / 255).t().reshape(1, 3, -1, wide))
    return torch.cat(parts, 2)[:, :, :high]


def _bilinear(planes: Tensor, high: Tensor, wide: Tensor) -> Tensor:
    """In OpenCV's fixed point for bytes: weights of 11 bits, and 2 bits kept of each product."""
    height, width = _sides(planes)
    rows, columns = _box(height, high, 1), _box(width, wide, 1)
    columns = Taps(columns.lines, (columns.weights * 2048).round() / 16)
    x = columns((planes.squeeze(0) * 255).round().transpose(1, 2)).floor().transpose(1, 2)
    products = x[:, rows.lines] * ((rows.weights * 2048).round() / 65536)[:, :, None]
    return ((products.floor().sum(2) + 2) / 4).floor()[None] / 255


def _area(length: Tensor, count: Tensor) -> Taps:
    return _box(length, count, length / count)


def _box(length: Tensor, count: Tensor, width: Tensor | int) -> Taps:
    """Each of `count` lines averages `width` of the input. A width of 1 is bilinear resizing."""
    start = (_up_to(count)[:, None] + 0.5) * (length / count) - width / 2
    first, end = start.floor(), start + width
    lines = first + _up_to((end.ceil() - first).max())
    weights = (torch.min(lines + 1, end) - torch.max(lines, start)).clamp(min=0) / width
    return Taps(torch.min(lines.clamp(min=0), length - 1).long(), weights)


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
