"""One point of a search space."""

from dataclasses import dataclass

NO_BACKBONE = "none"


@dataclass(frozen=True)
class Architecture:
    """The keys that decide a network's layers, and so its FLOPs. Names are canonical."""

    head: str
    backbone: str = NO_BACKBONE
    resolution: int = 256
    decoder_width: float = 1.0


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
    patience: int = 20
    augment: bool = True
    multi_scale: bool = False

    @property
    def architecture(self) -> Architecture:
        return Architecture(self.head, self.backbone, self.resolution, self.decoder_width)
