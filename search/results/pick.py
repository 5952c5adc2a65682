"""Choosing one model: the best under limits, or the knee of the front."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from search.pareto.fronts import unit_scaled
from search.results.columns import rows_at, rows_where
from search.results.front import nondominated
from search.results.limits import Bound, excess
from search.results.naming import input_title, model_title
from search.results.objectives import Objective, log_signed_values, signed_values
from spaces.errors import UserError


@dataclass(frozen=True)
class Pick:
    """A chosen trial: its row of `trials.parquet`, why it won, and anything to know about it."""

    row: dict[str, Any]
    reason: str
    note: str = ""

    @property
    def trial_id(self) -> int:
        return int(self.row["trial_id"])


def choose(
    trials: pa.Table,
    objectives: Sequence[Objective],
    saved: Collection[int],
    by: Objective | None,
    bounds: list[Bound],
) -> Pick:
    """Choose among the completed `trials` whose ids are in `saved`, the ones with weights."""
    if by is None and bounds:
        by = next((goal for goal in objectives if not goal.is_cost), objectives[0])
    within = " and ".join(map(str, bounds))
    reason = f"the best by {by.column}" if by else "the knee of the front"
    reason += f" with {within}" if bounds else ""

    def best(pool: pa.Table) -> dict[str, Any] | None:
        pool = rows_where(pool, excess(pool, bounds) == 0)
        if not len(pool):
            return None
        if by is None:
            pool = nondominated(pool, objectives)
            return _row(pool, knee(pool, objectives))
        # Ties go to the cheaper, then by the objectives, so that no dominated trial wins one.
        order = [by, *sorted(objectives, key=lambda goal: not goal.is_cost)]
        return _row(pool, int(np.lexsort(-signed_values(pool, order).T[::-1])[0]))

    usable = rows_where(trials, [trial in saved for trial in trials["trial_id"].to_pylist()])
    if not len(usable):
        raise UserError("No completed trial has weights in the run's models/ folder.")
    row, ideal = best(usable), best(trials)
    note = ""
    if ideal and ideal["trial_id"] not in saved:
        score = f" ({_values(ideal, [by.column])})" if by else ""
        note = (
            f"Trial {ideal['trial_id']}{score} would be chosen, but its weights are not in "
            "models/. A search with --keep-models all keeps every completed trial's."
        )
    if row is None:
        nearest = _row(usable, int(excess(usable, bounds).argmin()))
        raise UserError(
            f"No saved model has {within}. The nearest is trial {nearest['trial_id']} "
            f"({model_title(nearest)}, {input_title(nearest)}) with "
            f"{_values(nearest, [bound.column for bound in bounds])}. {note}".strip()
        )
    return Pick(row, reason, note)


def knee(front: pa.Table, objectives: Sequence[Objective]) -> int:
    """The position in `front` beyond which more cost buys the least quality.

    Quality is the mean of the metrics and cost the mean of the log costs, all scaled to 0..1
    over the front. The knee lies farthest above the diagonal; of equals, the best in quality.
    """
    scaled = unit_scaled(log_signed_values(front, objectives))
    is_cost = np.array([goal.is_cost for goal in objectives])
    quality, cheapness = (unit_scaled(scaled[:, own].sum(axis=1)) for own in (~is_cost, is_cost))
    return int(np.lexsort((-quality, -np.round(quality + cheapness, 9)))[0])


def _row(trials: pa.Table, position: int) -> dict[str, Any]:
    row: dict[str, Any] = rows_at(trials, [position]).to_pylist()[0]
    return row


def _values(row: dict[str, Any], columns: list[str]) -> str:
    def text(value: float | None) -> str:
        if value is None:
            return "undefined"
        return f"{value:,}" if isinstance(value, int) else f"{value:.5g}"

    return ", ".join(f"{column} {text(row[column])}" for column in columns)
