"""Which heads, backbones, resolutions and batch sizes work together."""

from spaces.backbones import backbone_row
from spaces.candidate import NO_BACKBONE, Architecture
from spaces.heads import HEADS

LARGEST_RESOLUTION = 8192
LARGEST_WIDTH = 16


def why_not(architecture: Architecture, batch_size: int) -> str | None:
    """Why this cannot be trained in batches of this size, or None if it can.

    Of a timm backbone outside the table, only `trainables.models.flops.count` knows the rest.
    """
    if reason := _why_not_pair(architecture) or _why_not_size(architecture):
        return reason
    if batch_size < smallest_batch(architecture):
        return (
            f"{HEADS[architecture.head].title} at {architecture.resolution} pixels has a BatchNorm "
            "over a 1x1 map, so it needs a batch_size of 2 or more"
        )
    return None


def smallest_batch(architecture: Architecture) -> int:
    """The fewest images in a training step: BatchNorm needs two values for each channel."""
    head = HEADS[architecture.head]
    if not head.takes_backbone:
        return 1
    stride = 64 if backbone_row(architecture.backbone).family == "levit" else 32
    # At twice the stride the last map is 2x2, but some backbones round its size down.
    return 2 if head.pools_globally or architecture.resolution < 2 * stride else 1


def _why_not_pair(architecture: Architecture) -> str | None:
    head = HEADS[architecture.head]
    if head.takes_backbone == (architecture.backbone == NO_BACKBONE):
        need = "needs a backbone, such as resnet18" if head.takes_backbone else "takes no backbone"
        return f"{head.title} {need}"
    backbone = backbone_row(architecture.backbone)
    if head.output_stride < 32 and not backbone.dilates:
        return f"{head.title} needs a dilated backbone, and {backbone.title} cannot be dilated"
    return None


def _why_not_size(architecture: Architecture) -> str | None:
    head, resolution = HEADS[architecture.head], architecture.resolution
    if not head.smallest <= resolution <= LARGEST_RESOLUTION:
        return (
            f"{head.title} needs a resolution from {head.smallest} to {LARGEST_RESOLUTION}, "
            f"not {resolution}"
        )
    any_size = architecture.head == "unet" and backbone_row(architecture.backbone).any_size
    if resolution % head.multiple and not any_size:
        return (
            f"{head.title} needs a resolution that is a multiple of {head.multiple}, "
            f"not {resolution}"
        )
    if not 0 < architecture.decoder_width <= LARGEST_WIDTH:
        return (
            f"decoder_width must be above 0 and at most {LARGEST_WIDTH}, "
            f"not {architecture.decoder_width}"
        )
    return None
