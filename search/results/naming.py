"""How models and metrics are named for people."""

import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spaces.candidate import NO_BACKBONE, size_title
from spaces.catalog.backbones import BACKBONES
from spaces.catalog.heads import HEADS

if TYPE_CHECKING:
    from search.results.folder import Run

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
    "peak_memory_mb": "Peak memory (MB)",
}
UNITS = {"gflops": "GFLOPs", "params": "parameters", "latency_ms": "ms", "peak_memory_mb": "MB"}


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


def shape_title(row: Mapping[str, Any]) -> str:
    """`input_title`, and the width where that is not the head's own."""
    width = row["decoder_width"]
    return input_title(row) + (f", width {width:g}" if width not in (None, 1) else "")


def plain(value: Any, digits: int = 3) -> str:
    """A setting or a cost as short text."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 10**digits - 0.5 else f"{value:.{digits}g}"
    return "-" if value is None else str(value)


def score_text(value: float | None) -> str:
    """A score as it is shown everywhere."""
    return "-" if value is None else f"{value:z.3f}"


def shown_scores(row: Mapping[str, Any]) -> dict[str, Any]:
    """A row of `trials` with its scores as text."""
    is_score = ("val_", "test_")
    return {key: score_text(own) if key.startswith(is_score) else own for key, own in row.items()}


def short_count(number: int | None) -> str:
    """Parameters, as --max-params takes them."""
    if number is None or number < 1000:
        return plain(number)
    return f"{plain(number / 1e3)}k" if number < 999_500 else f"{plain(number / 1e6)}M"


def latency_source(run: "Run") -> str:
    """Where and how the run's `latency_ms` was measured."""
    if timed := run.timings:
        return f"in {timed.runtime} on {counted(timed.threads, 'thread')} of {timed.machine}"
    if not (own := run.info.get("latency")):
        runtime = "in PyTorch, " * (run.info["format_version"] == 1)
        return f"{runtime}on the machine that trained the model"
    earlier = " (in PyTorch for the trials of segfront 0.1)" * (
        "version" not in run.info["data"]["reading"]
    )
    machines = " or ".join(own["machines"])
    return f"in onnxruntime on {counted(own['threads'], 'thread')} of {machines}{earlier}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def listed(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def command(name: str, folder: Path, *words: object) -> str:
    """A command on a run, which works from any folder."""
    return shlex.join(["segfront", name, str(folder.resolve()), *map(str, words)])


def export_command(folder: Path, trial: object) -> str:
    return command("export", folder, "--trial", trial, "--out", f"trial_{trial}.onnx")
