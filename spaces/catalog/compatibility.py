"""Which heads, backbones, depths, input sizes and batch sizes work together."""

from dataclasses import replace

from spaces.candidate import NO_BACKBONE, Architecture
from spaces.catalog.backbones import backbone_row
from spaces.catalog.heads import HEADS, Head

LARGEST_RESOLUTION = 8192
LARGEST_SCALE = 4
LARGEST_WIDTH = 16


def head_of(architecture: Architecture) -> Head:
    """The head's row of the table, cut to the architecture's depth."""
    head = HEADS[architecture.head]
    if architecture.depth is None or architecture.depth not in head.depths:
        return head
    strides = tuple(2**level for level in range(1, architecture.depth + 1))
    # A transformer's patches and pooled keys are as large in its first stages as in its last.
    plain = not head.takes_backbone or backbone_row(architecture.backbone).any_size
    multiple = strides[-1] if plain else head.multiple
    return replace(head, reads=strides, multiple=multiple, smallest=multiple)


def why_not(architecture: Architecture, batch_size: int) -> str | None:
    """Why this cannot be trained in batches of this size, or None if it can.

    Of a timm backbone outside the table, only `trainables.models.cost.flops.count` knows the rest.
    """
    for check in (_why_not_pair, _why_not_depth, _why_not_scale, _why_not_side):
        if reason := check(architecture):
            return reason
    if batch_size < smallest_batch(architecture):
        return (
            f"{HEADS[architecture.head].title} at {architecture.side} pixels has a BatchNorm "
            "over a 1x1 map, so it needs a batch_size of 2 or more"
        )
    return None


def smallest_batch(architecture: Architecture) -> int:
    """The fewest images in a training step: BatchNorm needs two values for each channel."""
    head = head_of(architecture)
    if not (head.takes_backbone or head.depths):
        return 1
    stride = 64 if backbone_row(architecture.backbone).family == "levit" else head.multiple
    # At twice the stride the last map is 2x2, but some backbones round its size down.
    return 2 if head.pools_globally or architecture.side < 2 * stride else 1


def padded_shape(architecture: Architecture, shape: tuple[int, ...]) -> tuple[int, int]:
    """The least height and width, from those of `shape` up, that the network takes."""
    if architecture.scale is None:
        return shape[0], shape[1]
    head = head_of(architecture)
    cells = ((side + head.multiple - 1) // head.multiple for side in shape[:2])
    height, width = (max(count * head.multiple, head.smallest) for count in cells)
    return height, width


def _why_not_pair(architecture: Architecture) -> str | None:
    head = HEADS[architecture.head]
    if head.takes_backbone == (architecture.backbone == NO_BACKBONE):
        need = "needs a backbone, such as resnet18" if head.takes_backbone else "takes no backbone"
        return f"{head.title} {need}"
    backbone = backbone_row(architecture.backbone)
    if head.output_stride < 32 and not backbone.dilates:
        return f"{head.title} needs a dilated backbone, and {backbone.title} cannot be dilated"
    if not 0 < architecture.decoder_width <= LARGEST_WIDTH:
        return (
            f"decoder_width must be above 0 and at most {LARGEST_WIDTH}, "
            f"not {architecture.decoder_width}"
        )
    return None


def _why_not_depth(architecture: Architecture) -> str | None:
    head, depth = HEADS[architecture.head], architecture.depth
    if depth in (None, len(head.reads) if head.depths else 5):
        return None
    if not head.depths:
        return f"{head.title} cannot be cut to a depth of {depth}"
    if depth not in head.depths:
        return f"{head.title} needs a depth from {head.depths[0]} to {head.depths[-1]}, not {depth}"
    if (backbone := backbone_row(architecture.backbone)).family == "levit":
        return f"{backbone.title} cannot be cut to a depth of {depth}"
    return None


def _why_not_scale(architecture: Architecture) -> str | None:
    if architecture.scale is None:
        return None
    if architecture.resolution is not None:
        return "A model has either a scale or a resolution, not both"
    if not 0 < architecture.scale <= LARGEST_SCALE:
        return f"scale must be above 0 and at most {LARGEST_SCALE}, not {architecture.scale:g}"
    if (backbone := backbone_row(architecture.backbone)).family == "levit":
        return f"{backbone.title} takes squares of one size only, so it needs a resolution"
    return None


def _why_not_side(architecture: Architecture) -> str | None:
    head, side = head_of(architecture), architecture.side
    key = "resolution" if architecture.scale is None else "crop"
    model = head.title + (f" of depth {architecture.depth}" if architecture.depth else "")
    if not head.smallest <= side <= LARGEST_RESOLUTION:
        return f"{model} needs a {key} from {head.smallest} to {LARGEST_RESOLUTION}, not {side}"
    any_size = architecture.head == "unet" and backbone_row(architecture.backbone).any_size
    if side % head.multiple and not (any_size and key == "resolution"):
        return f"{model} needs a {key} that is a multiple of {head.multiple}, not {side}"
    return None
