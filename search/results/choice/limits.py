"""What a model may cost, and the recall that it must reach."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np
import pyarrow as pa

from search.results.columns import numbers
from spaces.errors import UserError


class Limits(TypedDict, total=False):
    """The keyword arguments of `Run.front` and `Run.pick`. `None` sets no limit."""

    max_gflops: float | None
    max_params: float | None
    max_latency_ms: float | None
    max_memory_mb: float | None
    min_recall: float | None


COLUMNS = {
    "max_gflops": "gflops",
    "max_params": "params",
    "max_latency_ms": "latency_ms",
    "max_memory_mb": "peak_memory_mb",
    "min_recall": "val_recall",
}


@dataclass(frozen=True)
class Bound:
    column: str
    value: float
    is_upper: bool

    def __str__(self) -> str:
        return f"{self.column} {'<=' if self.is_upper else '>='} {self.value:,.10g}"


def bounds_of(limits: Limits) -> list[Bound]:
    bounds = []
    for name, value in limits.items():
        if name not in COLUMNS:
            raise TypeError(f"Unknown limit '{name}'. Choose from {', '.join(COLUMNS)}.")
        if value is None:
            continue
        is_upper = name.startswith("max_")
        number = float(value)  # type: ignore[arg-type]
        if not (number > 0 if is_upper else 0 <= number <= 1):
            wanted = "above 0" if is_upper else "a fraction from 0 to 1, such as 0.8"
            raise UserError(f"--{name.replace('_', '-')} must be {wanted}, not {number:g}.")
        bounds.append(Bound(COLUMNS[name], number, is_upper))
    return bounds


def excess(trials: pa.Table, bounds: list[Bound]) -> np.ndarray:
    """How far each trial is outside the bounds, as a sum of shares of them. 0 is inside."""
    total = np.zeros(len(trials))
    for bound in bounds:
        if bound.column not in trials.column_names:
            raise UserError(
                "--max-memory-mb needs --latency FILE: memory is measured on the device, by the "
                "script that `segfront export RUN --front --out DIR` writes."
            )
        ratio = numbers(trials, bound.column) / (bound.value or 1)
        over = ratio - 1 if bound.is_upper else bool(bound.value) - ratio
        total += np.where(np.isnan(over), np.inf, np.maximum(over, 0))
    return total
