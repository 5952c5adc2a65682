"""What every section of the report starts from: the front, the default pick and the baselines."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from search.results.choice.pick import Pick, ranked
from search.results.columns import completed, numbers, rows_at
from search.results.folder import Run
from search.results.intervals import add_intervals, rows_with_intervals
from search.results.objectives import GFLOPS, LATENCY, Objective
from spaces.errors import UserError

Row = dict[str, Any]

MOST_ERROR_BARS = 40  # On a larger front they would hide the points.
MOST_FEATURED = 6


@dataclass(frozen=True)
class Findings:
    run: Run
    metrics: list[Objective]  # The objectives that measure quality; never empty.
    cost: Objective  # The one that quality is drawn against.
    done: pa.Table
    front: list[Row]  # With intervals, by gflops.
    pick: Pick | None
    ranking: list[Row]  # The completed trials that have weights, as `pick` ranks them in a budget.
    asked: list[Row]  # The trials that the user named.
    baselines: list[Row]
    scored: dict[int, Row]  # The completed trials and the baselines, with intervals.

    def column(self, metric: Objective) -> str:
        """Of the scores that the page compares."""
        return f"{self.run.judged_on}_{metric.name}"

    def all_metrics(self) -> list[Objective]:
        """The objectives first."""
        return list(dict.fromkeys([*self.metrics, *self.run.metrics()]))

    def by_interest(self) -> list[Row]:
        """The models with weights: those asked for, the pick, the best, the front, the others."""
        saved = self.run.saved_trials()
        front = [row for row in self.front if row["trial_id"] in saved]
        # From both ends and the middle inwards, so that any first few span the costs.
        spread = sorted(range(len(front)), key=lambda place: f"{place:016b}"[::-1])
        stopped = [r for r in self.run.trials.to_pylist() if r["status"] == "stopped"]
        rows = [*self.asked, *([self.pick.row] if self.pick else []), *self.ranking[:1]]
        rows += [*(front[place] for place in spread), *self.ranking, *stopped]
        return list({row["trial_id"]: row for row in rows if row["trial_id"] in saved}.values())

    def featured(self) -> list[Row]:
        """A few completed models, by cost, for where there is no room for all."""
        rows = [row for row in self.by_interest() if row["status"] == "completed"]
        return sorted(rows[: max(MOST_FEATURED, len(self.asked))], key=lambda row: row["gflops"])


def gather(run: Run, trials: Sequence[int] = ()) -> Findings:
    """`trials` are the models that the user asked to see."""
    goals, metrics, done = run.objectives(), run.quality_objectives(), completed(run.trials)
    # A log axis has no place for a cost of zero, such as an index's parameters.
    costs = (goal for goal in goals if goal.is_cost and np.all(numbers(done, goal.column)))
    pick = None
    with suppress(UserError):  # No trial has completed, or none has weights. The page says so.
        pick = run.pick()
    ids, saved = run.trials["trial_id"].to_pylist(), run.saved_trials()
    for trial in trials:
        run.model_path(trial)
    ranking = rows_at(done, ranked(done, metrics[0], goals)).to_pylist()
    baselines = run.baseline_rows()
    add_intervals(run, ranking + baselines, metrics, run.judged_on)
    return Findings(
        run,
        metrics,
        LATENCY if run.timings else next(costs, GFLOPS),
        done,
        rows_with_intervals(run, run.front(), goals),
        pick,
        [row for row in ranking if row["trial_id"] in saved],
        rows_at(run.trials, [ids.index(trial) for trial in dict.fromkeys(trials)]).to_pylist(),
        baselines,
        {row["trial_id"]: row for row in ranking + baselines},
    )
