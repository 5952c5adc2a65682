"""What every section of the report starts from: the front, and the models worth showing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from search.results.columns import completed, numbers, rows_at
from search.results.folder import Run
from search.results.front import nondominated
from search.results.intervals import rows_with_intervals
from search.results.naming import title
from search.results.objectives import GFLOPS, Objective
from search.results.pick import choose

Row = dict[str, Any]

MOST_ERROR_BARS = 40  # On a larger front they would hide the points.
MOST_COMPARED = 6
# Models that are not recommended are compared only while all of them together stay under this,
# since each is run on several photos on whatever machine writes the report.
COMPARED_GFLOPS = 60


@dataclass(frozen=True)
class ReportData:
    run: Run
    metrics: list[Objective]  # The objectives that measure quality; never empty.
    cost: Objective  # The one that quality is drawn against.
    done: pa.Table
    front: list[Row]  # With intervals, by gflops.
    recommended: list[Row]  # Rows of `front`, each with its `badges`.
    compared: list[Row]  # The models shown side by side, by gflops.

    def frontier(self, metric: Objective) -> list[Row]:
        """The best completed trial on one metric at each cost, from the lowest to the highest."""
        steps = nondominated(self.done, [metric, self.cost]).sort_by(self.cost.column).to_pylist()
        steps = [row for row in steps if row[metric.column] is not None]
        highest = float(np.nanmax(numbers(self.done, self.cost.column), initial=0))
        return steps + [row | {self.cost.column: highest} for row in steps[-1:]]


def gather(run: Run, trials: Sequence[int] = ()) -> ReportData:
    """`trials` are the models to compare, in place of a choice from the front."""
    goals, done = run.objectives(), completed(run.trials)
    metrics = [goal for goal in goals if not goal.is_cost] or run.metrics()[:1]
    # A log axis has no place for a cost of zero, such as an index's parameters.
    costs = (goal for goal in goals if goal.is_cost and numbers(done, goal.column).all())
    cost = next(costs, GFLOPS)
    front = rows_with_intervals(run, run.front(), goals)
    recommended = _recommend(run, front, metrics, cost)
    if trials:
        for trial in trials:
            run.model_path(trial)
        ids = run.trials["trial_id"].to_pylist()
        compared = rows_at(run.trials, [ids.index(trial) for trial in set(trials)]).to_pylist()
    else:
        compared = _spread(front, recommended)
    compared.sort(key=lambda row: (row["gflops"], row["trial_id"]))
    return ReportData(run, metrics, cost, done, front, recommended, compared)


def _recommend(run: Run, front: list[Row], metrics: list[Objective], cost: Objective) -> list[Row]:
    """The front's answers to `segfront pick`: with no option, by each metric, and by cost."""
    rows = {row["trial_id"]: row for row in front}
    saved = run.saved_trials() & set(rows)
    if not saved:
        return []
    table, goals = run.front(), run.objectives()
    wishes: list[tuple[str, Objective | None]] = [("Best balance", None)] if len(saved) > 1 else []
    for metric in metrics:
        if any(row[metric.column] for row in front) or not wishes:  # No prize for all zeros.
            wishes.append((f"Best {title(metric.name)}", metric))
    if len(saved) > 1:
        wishes.append(("Cheapest", cost))
    badges: dict[int, list[str]] = {}
    for badge, by in wishes:
        badges.setdefault(choose(table, goals, saved, by, []).trial_id, []).append(badge)
    return [rows[trial] | {"badges": names} for trial, names in badges.items()]


def _spread(front: list[Row], recommended: list[Row]) -> list[Row]:
    """The recommended models, then those of the front that lie farthest from any chosen."""
    chosen = list(recommended[:MOST_COMPARED] or front[:1])

    def distance(row: Row) -> float:
        return min(max(row["gflops"] / o["gflops"], o["gflops"] / row["gflops"]) for o in chosen)

    while len(chosen) < MOST_COMPARED:
        left = COMPARED_GFLOPS - sum(row["gflops"] for row in chosen)
        taken = {row["trial_id"] for row in chosen}
        others = [row for row in front if row["trial_id"] not in taken and row["gflops"] <= left]
        if not others:
            break
        chosen.append(max(others, key=distance))
    return chosen
