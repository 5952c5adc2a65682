"""The vegetation indices of the crown paper's Table 2, each cut at Otsu's threshold."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

BINS = 256
BINS_PER_LOGIT = 16  # Spreads the probabilities, so that other thresholds than 0.5 are usable.


def _ratio(top: Tensor, bottom: Tensor) -> Tensor:
    """`top / bottom`, and 0 where `bottom` is zero up to rounding."""
    defined = bottom.abs() > 1e-6
    return top * defined / torch.where(defined, bottom, 1.0)


FORMULAS: dict[str, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    "exg": lambda r, g, b: _ratio(2 * g - r - b, r + g + b),
    "exgr": lambda r, g, b: _ratio(3 * g - 2.4 * r - b, r + g + b),
    # VARI is unbounded, and one bluish pixel would squeeze all the others into one bin.
    "vari": lambda r, g, b: _ratio(g - r, g + r - b).clamp(-1, 1),
    "ndi": lambda r, g, b: _ratio(g - r, g + r),
    "gli": lambda r, g, b: _ratio(2 * g - r - b, 2 * g + r + b),
}


class VegetationIndex(nn.Module):
    """Logits that are positive where the index is above the image's own Otsu threshold."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    def forward(self, images: Tensor) -> Tensor:
        images = images.float()
        # Black has no chromaticity. It counts as grey, so as not to seem greener than grey.
        images = torch.where(images.sum(1, keepdim=True) > 1e-6, images, 1.0)
        index = FORMULAS[self.name](*images.unbind(1)).flatten(1)
        above = index - index.amin(1, keepdim=True)
        # The floor keeps the rounding noise of a colourless image inside the first bin.
        position = above * (BINS / above.amax(1, keepdim=True).clamp_min(1e-3))
        logits = (position - _otsu(position)) / BINS_PER_LOGIT
        return logits.reshape(-1, 1, *images.shape[2:])


def _otsu(position: Tensor) -> Tensor:
    """For each row of values from 0 to BINS, the value that best parts it in two."""
    bins = (position.ceil() - 1).clamp(0, BINS - 1).long()
    counts = bins.new_zeros(bins.shape[0], BINS).scatter_add(1, bins, torch.ones_like(bins))
    # Whole numbers in float64 are exact, so every device and runtime picks the same edge.
    size = counts.double().cumsum(1)
    total = (counts * torch.arange(BINS, device=bins.device)).double().cumsum(1)
    gap = total[:, -1:] * size - total * size[:, -1:]
    between = gap * gap / (size * (size[:, -1:] - size)).clamp_min(1)
    best = between.argmax(1, keepdim=True)
    # Empty bins after it would part the values alike. Their middle favours neither side when the
    # logits are resized.
    alike = (size == size.gather(1, best)).sum(1, keepdim=True)
    return best.float() + (alike.float() + 1) / 2
