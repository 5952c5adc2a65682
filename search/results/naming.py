"""How models and metrics are named for people."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from spaces.candidate import NO_BACKBONE, size_title
from spaces.catalog.backbones import BACKBONES
from spaces.catalog.heads import HEADS

TITLES = {
    "iou": "IoU",
    "ts_iou": "TS-IoU",
    "cpr": "CPR",
    "boundary_f1": "Boundary F1",
    "cl_dice": "clDice",
    "opened_iou": "Opened IoU",
    "boundary_iou": "Boundary IoU",
    "skeleton_iou": "Skeleton IoU",
    "gflops": "GFLOPs",
    "params": "Parameters",
    "latency_ms": "Latency (ms)",
}


def title(name: str) -> str:
    """A metric, cost or space key as a heading."""
    return TITLES.get(name) or name.replace("_", " ").capitalize()


def head_title(head: str) -> str:
    return HEADS[head].title if head in HEADS else head


def backbone_title(backbone: str | None) -> str:
    """The papers' spelling, or nothing for a head that has no backbone."""
    if backbone in (None, NO_BACKBONE):
        return ""
    return BACKBONES[backbone].title if backbone in BACKBONES else str(backbone)


def model_title(row: Mapping[str, Any]) -> str:
    return " · ".join(filter(None, [head_title(row["head"]), backbone_title(row["backbone"])]))


def input_title(row: Mapping[str, Any]) -> str:
    """The size that a model sees photos at, and its depth where that is set."""
    size = size_title(row.get("resolution") or float(row["scale"]))
    return size + (f", depth {row['depth']}" if row.get("depth") else "")


def plain(value: Any, digits: int = 3) -> str:
    """A setting or a cost as short text."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 10**digits - 0.5 else f"{value:.{digits}g}"
    return "-" if value is None else str(value)


def export_command(folder: Path, trial_id: int) -> str:
    run = shlex.quote(str(folder))
    return f"segfront export {run} --trial {trial_id} --out trial_{trial_id}.onnx"
