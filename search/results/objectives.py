"""What a front trades off: which column holds each objective, and which way is better."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from search.results.columns import numbers
from spaces.catalog.metrics import COSTS
from spaces.errors import UserError
from spaces.names import lookup


@dataclass(frozen=True)
class Objective:
    """A cost, or a metric on the validation split."""

    name: str
    maximise: bool

    @property
    def is_cost(self) -> bool:
        return self.name in COSTS

    @property
    def column(self) -> str:
        return self.name if self.is_cost else f"val_{self.name}"

    @property
    def sign(self) -> int:
        """The factor that makes larger better."""
        return 1 if self.maximise else -1


GFLOPS = Objective("gflops", maximise=False)
LATENCY = Objective("latency_ms", maximise=False)


def resolve(names: Sequence[str], metrics: Mapping[str, str]) -> list[Objective]:
    """The objectives that `names` spell, given a run's metrics and their directions."""
    found = []
    for name in map(str.strip, names):
        if name not in metrics and name.startswith("test_"):
            raise UserError(
                f"'{name}' cannot choose models: a test score that has chosen a model no longer "
                f"says how good it is. Use '{name.removeprefix('test_')}', its validation score."
            )
        name = name if name in metrics else name.removeprefix("val_")
        found.append(lookup("objective", name, [*metrics, *COSTS]))
    return [Objective(name, metrics.get(name) == "max") for name in dict.fromkeys(found)]


def signed_values(trials: pa.Table, objectives: Sequence[Objective]) -> np.ndarray:
    """A row per trial and a column per objective. Larger is better; undefined is the worst."""
    values = np.empty((len(trials), len(objectives)))
    for index, objective in enumerate(objectives):
        values[:, index] = objective.sign * numbers(trials, objective.column)
    return np.where(np.isnan(values), -np.inf, values)


def log_signed_values(trials: pa.Table, objectives: Sequence[Objective]) -> np.ndarray:
    """`signed_values`, with the costs on a log scale."""
    values, costs = signed_values(trials, objectives), [goal.is_cost for goal in objectives]
    values[:, costs] = -np.log(np.maximum(-values[:, costs], 1e-12))
    return values
