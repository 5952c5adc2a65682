"""A trained model as one safetensors file: its weights, and its card as JSON in the header."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from pydantic import TypeAdapter, ValidationError

from spaces.candidate import NO_BACKBONE, Architecture
from spaces.errors import UserError
from trainables.digests import BLANK, is_intact, write_with_digest
from trainables.models.build import build_model

_CARD_KEY = "segfront"


@dataclass(frozen=True)
class ModelCard:
    """What is needed to rebuild and use a model.

    `recall_curve` is the mean validation recall at each of `thresholds.THRESHOLDS`.
    `intensity` is black and white for photos of more than 8 bits; None in a model of version 0.1.
    `photo_shape` is the height and width of the median training photo, upright.
    """

    architecture: Architecture
    trial_id: int
    threshold: float = 0.5
    recall_curve: list[float] | None = None
    thin_width: int = 5
    intensity: Mapping[str, tuple[float, float]] | None = None
    photo_shape: tuple[int, int] | None = None


def save_model(path: Path, state_dict: Mapping[str, torch.Tensor], card: ModelCard) -> None:
    # safetensors takes neither channels_last tensors nor two names for one tensor.
    tensors = {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
        for name, tensor in state_dict.items()
    }
    metadata = {_CARD_KEY: json.dumps(asdict(card))} | BLANK
    write_with_digest(path, safetensors.torch.save(tensors, metadata))


def read_saved(path: Path) -> tuple[dict[str, torch.Tensor], ModelCard]:
    damaged = UserError(
        f"{path} is damaged, or is not a model that segfront saved. "
        "Copy it again from the run's models folder."
    )
    if not is_intact(path):
        raise damaged
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            card = TypeAdapter(ModelCard).validate_json((file.metadata() or {}).get(_CARD_KEY, ""))
        weights = safetensors.torch.load_file(path)
    except (safetensors.SafetensorError, ValidationError) as error:
        raise damaged from error
    return weights, card


def load_saved(path: Path) -> tuple[torch.nn.Module, ModelCard]:
    """The model, on the CPU and in eval mode, and its card. Nothing is downloaded or unpickled."""
    weights, card = read_saved(path)
    if card.architecture.backbone != NO_BACKBONE:
        _check_backbone(path, card.architecture.backbone)
    module = build_model(card.architecture, pretrained=False)
    try:
        module.load_state_dict(weights)
    except RuntimeError as error:
        raise UserError(
            f"The weights in {path} do not fit {card.architecture.head} with backbone "
            f"{card.architecture.backbone} as it is built here. Use the library versions in the "
            "run's run.yaml, and the plugin that it was trained with, if any."
        ) from error
    return module.eval(), card


def _check_backbone(path: Path, name: str) -> None:
    from trainables.models.network import check_backbone

    try:
        check_backbone(name)
    except UserError:
        raise UserError(
            f"{path} needs the backbone '{name}', which is not known here. If it is your own, give "
            "the file that adds it with --plugin, or in Python call add_backbone first."
        ) from None
