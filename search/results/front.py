"""The Pareto front of a table of trials."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from search.pareto.fronts import is_nondominated
from search.results.columns import completed, model_keys, rows_where
from search.results.objectives import Objective, resolve, signed_values


def front_of(trials: pa.Table, objectives: Sequence[str], metrics: Mapping[str, str]) -> pa.Table:
    """The completed trials that no other dominates, by `gflops`. Exact ties are all kept."""
    return nondominated(completed(trials), resolve(objectives, metrics))


def nondominated(trials: pa.Table, objectives: Sequence[Objective]) -> pa.Table:
    keep = is_nondominated(signed_values(trials, objectives), keep_ties=True)
    return rows_where(trials, keep).sort_by([("gflops", "ascending"), ("trial_id", "ascending")])


def shown_columns(
    front: pa.Table, objectives: Sequence[str], metrics: Mapping[str, str]
) -> list[str]:
    """The columns that say most about a front in the width of a terminal."""
    goals = sorted(resolve(objectives, metrics), key=lambda goal: not goal.is_cost)
    model = ["trial_id", *model_keys(front), "decoder_width", "gflops"]
    return list(dict.fromkeys([*model, *(goal.column for goal in goals)]))
