"""The keys of a space file: what each accepts, and when it applies."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from spaces.candidate import ARCHITECTURE_KEYS, Architecture, Candidate
from spaces.catalog.backbones import backbone_name
from spaces.catalog.compatibility import LARGEST_SCALE
from spaces.catalog.heads import HEADS, head_name
from spaces.catalog.losses import LOSSES, TOPOLOGY_LOSSES
from spaces.errors import UserError
from spaces.names import lookup

Value = str | int | float | bool
Params = Mapping[str, Any]


def _typed(kind: type, **limits: Any) -> Callable[[str], Value]:
    adapter: TypeAdapter[Value] = TypeAdapter(Annotated[kind, Field(**limits)])  # type: ignore[arg-type]

    def read(text: str) -> Value:
        try:
            return adapter.validate_python(text)
        except ValidationError as error:
            raise UserError(f"'{text}' will not do. {error.errors()[0]['msg']}.") from None

    return read


def _named(kind: str, table: Iterable[str]) -> Callable[[str], Value]:
    return lambda text: lookup(kind, text, table)


read_flag = _typed(bool)
_read_share = _typed(float, gt=0, le=LARGEST_SCALE)


def read_scale(text: str) -> Value:
    """A number, or a fraction such as 1/3."""
    if parts := re.fullmatch(r"(\d{1,9}) */ *([1-9]\d{0,8})", text.strip()):
        text = str(int(parts[1]) / int(parts[2]))
    return _read_share(text)


READERS: dict[str, Callable[[str], Value]] = {
    "head": head_name,
    "backbone": backbone_name,
    "resolution": _typed(int, ge=32, le=4096),
    "decoder_width": _typed(float, gt=0, le=4),
    "scale": read_scale,
    "crop": _typed(int, ge=16, le=4096),
    "depth": _typed(int, ge=2, le=7),
    "pretrained": read_flag,
    "loss": _named("loss", LOSSES),
    "dice_weight": _typed(float, ge=0, le=1),
    "topology_loss": _named("topology loss", TOPOLOGY_LOSSES),
    "topology_weight": _typed(float, ge=0, le=10),
    "optimizer": _named("optimizer", ("adamw", "adam", "muon")),
    "learning_rate": _typed(float, gt=0, allow_inf_nan=False),
    "weight_decay": _typed(float, ge=0, le=1),
    "schedule": _named("schedule", ("cosine", "trapezoid", "constant")),
    "batch_size": _typed(int, ge=1, le=4096),
    "epochs": _typed(int, ge=1, le=100_000),
    "steps": _typed(int, ge=1, le=10_000_000),
    "increment": _typed(int, ge=1, le=10_000_000),
    "patience": _typed(int, ge=1, le=10**15),
    "augment": read_flag,
    "multi_scale": read_flag,
    "rotate": read_flag,
}

# Each resolution and scale has its own decoded arrays and each architecture its own FLOPs count,
# so those keys take lists only.
RANGE_KEYS = (
    "dice_weight", "topology_weight", "learning_rate", "weight_decay",
    "batch_size", "epochs", "steps", "patience",
)  # fmt: skip


def applicable(params: Params) -> dict[str, Any]:
    """`params` without the keys that have no effect, given the others."""
    head = HEADS[params["head"]]
    if not head.trains:
        return {key: params[key] for key in ("head", "resolution", "scale") if params[key]}
    idle = {key for key, value in params.items() if value is None}
    if params["scale"] is None:
        idle.add("crop")
    if params["increment"]:
        idle |= {"schedule", "patience"}
    if not params["augment"]:
        idle.add("rotate")
    if not head.takes_backbone:
        idle |= {"backbone", "pretrained"} | (set() if head.depths else {"depth"})
    if params["loss"] != "bce_dice":
        idle.add("dice_weight")
    if params["topology_loss"] == "none":
        idle.add("topology_weight")
    return {key: value for key, value in params.items() if key not in idle}


def candidate_of(params: Params) -> Candidate:
    """The candidate for applicable `params`. One that needs no training has no epochs."""
    return Candidate(**{"epochs": 0, **params})


def architecture_of(params: Params) -> Architecture:
    return Architecture(**{key: params[key] for key in ARCHITECTURE_KEYS if key in params})
