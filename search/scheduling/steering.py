"""Which objectives steer the search: those in which its models differ by more than noise."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from search.pareto.noise import is_informative
from search.scheduling.trials import Progress
from spaces.catalog.metrics import COSTS


@dataclass(frozen=True)
class Steering:
    """`columns` are places among the run's objectives. `noise` has an entry for each of them."""

    columns: tuple[int, ...]
    noise: np.ndarray = field(compare=False)

    @classmethod
    def by_all(cls, objectives: int) -> "Steering":
        return cls(tuple(range(objectives)), np.zeros(objectives))

    @classmethod
    def of(cls, objectives: Sequence[str], values: np.ndarray, noise: np.ndarray) -> "Steering":
        """`values` has a row for each trial. Until a metric is seen to matter, the first does."""
        is_cost = np.isin(objectives, COSTS)
        steers = is_informative(values, noise) & ~is_cost
        steers[is_cost.argmin()] |= not steers.any()
        columns = np.flatnonzero(steers | is_cost)
        return cls(tuple(columns.tolist()), noise[columns])

    def chosen(self, values: Sequence[Any]) -> list[Any]:
        return [values[column] for column in self.columns]

    def progress(self, progress: Progress) -> dict[str, Any]:
        """As the sampler and the forecasts read it."""
        rungs = [rung | {"values": self.chosen(rung["values"])} for rung in progress.rungs]
        return vars(progress) | {"rungs": rungs}
