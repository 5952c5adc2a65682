"""An instant guess at an architecture's FLOPs, for where counting them would take too long."""

import math

from spaces.candidate import Architecture, resized_shape
from spaces.catalog.backbones import backbone_row
from spaces.catalog.heads import HEADS


def rough_gflops(architecture: Architecture, photo: tuple[int, int]) -> float:
    """Fitted to counts: within a third for Twig, and a factor of a few for the others."""
    head, width = HEADS[architecture.head], architecture.decoder_width
    if not head.trains:
        per_pixel = 2.0 * head.operations
    elif head.takes_backbone:
        millions = backbone_row(architecture.backbone).params_m or 10
        per_pixel = 5e3 * millions**0.8 * (0.5 + width)
    elif architecture.head == "twig":
        per_pixel = 660 * width**1.5
    else:
        per_pixel = 2e5 * width**2
    return per_pixel * math.prod(resized_shape(photo, architecture.size)) / 1e9
