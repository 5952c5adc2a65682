"""A trial's state between two rungs, as one safetensors file."""

import json
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from trainables.digests import BLANK, write_with_digest

Tensors = dict[str, Tensor]
_GROUPS = ("weights", "moments", "average", "best_weights", "kept_weights")


@dataclass
class Checkpoint:
    """The order of the images and all augmentation follow from the seed and the position."""

    fold: int = 0
    epoch: int = 0  # Whole epochs of this fold.
    step: int = 0  # Steps into the next one.
    epoch_loss: float = 0.0  # The sum over those steps.
    epoch_seconds: float = 0.0
    best_loss: float | None = None
    best_epoch: int = 0
    finished_folds: list[dict[str, Any]] = field(default_factory=list)

    weights: Tensors = field(default_factory=dict)
    moments: Tensors = field(default_factory=dict)
    average: Tensors = field(default_factory=dict)
    best_weights: Tensors = field(default_factory=dict)  # Empty while they equal `weights`.
    kept_weights: Tensors = field(default_factory=dict)  # The first fold's, during later folds.


def save_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    tensors = {
        f"{group}/{name}": tensor.detach().cpu().contiguous()
        for group in _GROUPS
        for name, tensor in getattr(checkpoint, group).items()
    }
    names = [entry.name for entry in fields(checkpoint) if entry.name not in _GROUPS]
    position = json.dumps({name: getattr(checkpoint, name) for name in names})
    write_with_digest(path, safetensors.torch.save(tensors, {"position": position} | BLANK))


def load_checkpoint(path: Path) -> Checkpoint:
    with safetensors.safe_open(path, framework="pt") as file:
        checkpoint = Checkpoint(**json.loads(file.metadata()["position"]))
        for key in file.keys():  # noqa: SIM118 (not a dict)
            group, name = key.split("/", 1)
            getattr(checkpoint, group)[name] = file.get_tensor(key)
    return checkpoint
