"""A table of trained configurations, on which a search can be replayed without training."""

import csv
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from search.pareto.fronts import ranges, unit_hypervolume, unit_scaled


@dataclass(frozen=True)
class Epoch:
    values: tuple[float, ...]
    signal: float
    seconds: float  # Of all epochs so far.


@dataclass(frozen=True)
class Row:
    """One configuration. Its last epoch is its result, unless it `failed`."""

    cost: float
    epochs: Sequence[Epoch]
    failed: bool = False

    @property
    def values(self) -> tuple[float, ...]:
        return (*self.epochs[-1].values, self.cost)


# A search: seconds of training, and the row that they completed, if any.
Work = Iterator[tuple[float, Row | None]]


def whole(row: Row) -> tuple[float, Row | None]:
    return row.epochs[-1].seconds, None if row.failed else row


@dataclass(frozen=True)
class Table:
    keys: Sequence[str]
    maximize: Sequence[bool]  # Of the qualities. The cost follows them and is minimised.
    rows: Mapping[tuple, Row]

    @cached_property
    def choices(self) -> dict[str, list]:
        columns = zip(*self.rows, strict=True)
        return {key: sorted(set(column)) for key, column in zip(self.keys, columns, strict=True)}

    @cached_property
    def total_seconds(self) -> float:
        return sum(row.epochs[-1].seconds for row in self.rows.values())

    @cached_property
    def epochs(self) -> int:
        return max(len(row.epochs) for row in self.rows.values())

    def find(self, params: Mapping[str, Any]) -> Row | None:
        return self.rows.get(tuple(params[key] for key in self.keys))

    def cost(self, params: Mapping[str, Any]) -> float | None:
        row = self.find(params)
        return None if row is None else row.cost

    def share(self, rows: Iterable[Row]) -> float:
        """The share of the table's hypervolume that these rows reach."""
        every = self._every_point
        return unit_hypervolume(self.scaled(rows)) / unit_hypervolume(unit_scaled(every, every))

    def scaled(self, rows: Iterable[Row]) -> np.ndarray:
        """Each objective from the table's worst at 0 to its best at 1; the cost on a log scale."""
        low, span = ranges(self._every_point, 0)
        return (self._points(rows) - low) / span

    @cached_property
    def _every_point(self) -> np.ndarray:
        return self._points(row for row in self.rows.values() if not row.failed)

    def _points(self, rows: Iterable[Row]) -> np.ndarray:
        values = np.array([row.values for row in rows])
        return np.column_stack(
            [np.where(self.maximize, 1, -1) * values[:, :-1], -np.log(values[:, -1])]
        )


def read_table(
    path: Path,
    keys: Sequence[str],
    maximize: Sequence[str],
    minimize: Sequence[str],
    cost: str,
    epoch: str | None = None,
    seconds: str | None = None,
    signal: str | None = None,
) -> Table:
    """A CSV file with a line for each configuration, or with `epoch` for each of its epochs.

    A key `a+b` joins two columns into one choice.
    Without `seconds`, a training takes its cost. Without `signal`, the first quality stands in.
    A curve that is shorter than the longest, or holds a NaN, is a failed training.
    """
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = list(csv.DictReader(file))
    qualities = [*maximize, *minimize]
    parts = [key.split("+") for key in keys]
    wanted = {
        *(name for part in parts for name in part),
        *qualities,
        cost,
        *filter(None, [epoch, seconds, signal]),
    }
    if missing := wanted - set(lines[0] if lines else ()):
        raise ValueError(f"{path} has no column {', '.join(sorted(missing))}.")
    columns = [_typed([" ".join(map(line.get, part)) for line in lines]) for part in parts]
    groups: dict[tuple, list[dict]] = {}
    for key, line in zip(zip(*columns, strict=True), lines, strict=True):
        groups.setdefault(key, []).append(line)
    longest = max(map(len, groups.values()))
    if longest > 1 and not epoch:
        raise ValueError(f"Lines of {path} share their {', '.join(keys)}. Add a key, or --epoch.")
    sign, rows = 1 if signal or maximize else -1, {}
    for key, group in groups.items():
        group.sort(key=lambda line: float(line[epoch]) if epoch else 0)
        spent, epochs = 0.0, []
        for line in group:
            spent += float(line[seconds]) if seconds else float(line[cost]) / longest
            values = tuple(float(line[name] or "nan") for name in qualities)
            epochs.append(Epoch(values, sign * float(line[signal or qualities[0]] or "nan"), spent))
        failed = len(epochs) < longest or not all(map(math.isfinite, epochs[-1].values))
        rows[key] = Row(float(group[0][cost]), epochs, failed)
    return Table(keys, [name in maximize for name in qualities], rows)


def _typed(column: list[str]) -> list:
    for kind in (int, float):
        try:
            return [kind(text) for text in column]
        except ValueError:
            continue
    return column
