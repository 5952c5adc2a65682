"""One point of a search space."""

import math
from dataclasses import dataclass, fields
from typing import Any, get_args

NO_BACKBONE = "none"
DEFAULT_RESOLUTION = 256
DEFAULT_CROP = 128
# Training by `steps` is divided into epochs all the same, since each ends in a validation.
MOST_EPOCHS, FEWEST_EPOCH_STEPS = 12, 32

# What a photo is resized to: an int is the side of a square, a float a share of its own size.
Size = int | float


def resized_shape(shape: tuple[int, ...], size: Size) -> tuple[int, int]:
    """The height and width that a photo of `shape` has at `size`."""
    if isinstance(size, int):
        return size, size
    return max(1, round(shape[0] * size)), max(1, round(shape[1] * size))


def size_title(size: Size) -> str:
    return f"{size} px" if isinstance(size, int) else f"scale {size:.3g}"


@dataclass(frozen=True)
class Architecture:
    """The keys that decide a network's layers and its input, and so its FLOPs.

    Names are canonical. It has either a `resolution`, or a `scale` and a `crop`.
    """

    head: str
    backbone: str = NO_BACKBONE
    resolution: int | None = None
    decoder_width: float = 1.0
    scale: float | None = None
    crop: int | None = None
    depth: int | None = None  # By default, the head's own.

    def __post_init__(self) -> None:
        if self.scale is None and self.resolution is None:
            object.__setattr__(self, "resolution", DEFAULT_RESOLUTION)
        if self.scale is not None and self.crop is None:
            object.__setattr__(self, "crop", DEFAULT_CROP)

    @property
    def size(self) -> Size:
        return self.side if self.scale is None else float(self.scale)

    @property
    def side(self) -> int:
        """Of the images that it trains on."""
        side = self.resolution if self.scale is None else self.crop
        assert side is not None
        return side

    def as_written(self) -> dict[str, Any]:
        """The keys that are set."""
        values = {key: getattr(self, key) for key in ARCHITECTURE_KEYS}
        return {key: value for key, value in values.items() if value is not None}


ARCHITECTURE_KEYS = tuple(field.name for field in fields(Architecture))


@dataclass(frozen=True)
class Candidate(Architecture):
    """An architecture and how it is trained. Each field is a key of a space file."""

    pretrained: bool = False
    loss: str = "bce_dice"
    dice_weight: float = 0.7
    topology_loss: str = "none"
    topology_weight: float = 0.5
    optimizer: str = "adamw"
    learning_rate: float = 1e-3
    weight_decay: float = 1e-4
    schedule: str = "cosine"
    batch_size: int = 8
    epochs: int = 20
    steps: int | None = None
    # Training has no fixed length, and each trial adds at least this many steps. The scheduler
    # then sets `steps`, which make one epoch.
    increment: int | None = None
    patience: int = 20
    augment: bool = True
    multi_scale: bool = False
    rotate: bool | None = None  # By default, crops are turned if the scene has no up.

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.increment:
            object.__setattr__(self, "epochs", 1)
        elif self.steps:
            epochs = min(MOST_EPOCHS, math.ceil(self.steps / FEWEST_EPOCH_STEPS))
            object.__setattr__(self, "epochs", epochs)

    @property
    def architecture(self) -> Architecture:
        return Architecture(**self.as_written())


# The type of each key, where it is set.
KEY_TYPES: dict[str, Any] = {f.name: (get_args(f.type) or [f.type])[0] for f in fields(Candidate)}
