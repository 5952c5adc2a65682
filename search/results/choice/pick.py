"""Choosing one model: the cheapest that is close to the best, or the best within limits."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from search.pareto.fronts import LEAST_RANGE, is_nondominated, ranges
from search.pareto.noise import is_informative
from search.results.choice.limits import Bound, excess
from search.results.columns import rows_at, rows_where
from search.results.naming import UNITS, input_title, listed, model_title, plain, score_text, title
from search.results.objectives import Objective, log_signed_values, signed_values
from spaces.errors import UserError

Row = dict[str, Any]

# As a share of the front's range. The shared scaling makes that at least one standard error, as in
# the rule of Breiman et al., Classification and Regression Trees, 1984.
CLOSE = 1 / LEAST_RANGE
MOST_LOSS = 0.1  # Of the best score on the first metric, however noisy that is.


@dataclass(frozen=True)
class Pick:
    """A chosen trial: its row of `trials.parquet`, why it won, and anything to know about it."""

    row: Row
    reason: str
    note: str = ""

    @property
    def trial_id(self) -> int:
        return int(self.row["trial_id"])


def ranked(trials: pa.Table, by: Objective, objectives: Sequence[Objective]) -> np.ndarray:
    """The positions in `trials`, best first.

    Ties go to the cheaper, then by the objectives, so that no dominated trial wins one.
    """
    order = [by, *sorted(objectives, key=lambda goal: not goal.is_cost)]
    return np.lexsort(-signed_values(trials, order).T[::-1])


def best_within(
    trials: pa.Table,
    saved: Collection[int],
    by: Objective,
    objectives: Sequence[Objective],
    bounds: list[Bound],
) -> Pick:
    """The best of the completed `trials` whose ids are in `saved`, the ones with weights."""
    within = " and ".join(map(str, bounds))
    reason = f"the best model on {title(by.name)}" + (f" of those with {within}" if bounds else "")

    def rule(pool: pa.Table) -> Pick | None:
        pool = rows_where(pool, excess(pool, bounds) == 0)
        return Pick(_row(pool, ranked(pool, by, objectives)[0]), reason) if len(pool) else None

    pick, note = _among_saved(rule, trials, saved, by)
    if pick is None:
        usable = _with_weights(trials, saved)
        nearest = _row(usable, excess(usable, bounds).argmin())
        raise UserError(
            f"No saved model has {within}. The nearest is trial {nearest['trial_id']} "
            f"({model_title(nearest)}, {input_title(nearest)}) with "
            f"{_values(nearest, [bound.column for bound in bounds])}. {note}".strip()
        )
    return Pick(pick.row, pick.reason, note)


def cheapest_close(
    trials: pa.Table,
    saved: Collection[int],
    metrics: Sequence[Objective],
    noise: np.ndarray,
    costs: Sequence[Objective],
) -> Pick:
    """The cheapest saved model that is close to the best on the `metrics`, which have that `noise`.

    A metric in which the trials differ by no more than noise is dropped first. The front and its
    scaling are then the same as if it had never been an objective.
    """
    counts = is_informative(signed_values(trials, metrics), noise)
    counts[0] = True
    kept = [goal for goal, counted in zip(metrics, counts, strict=True) if counted]

    def rule(pool: pa.Table) -> Pick:
        values, cheapness = signed_values(pool, kept), log_signed_values(pool, costs)
        front = is_nondominated(np.hstack([values, cheapness]))
        low, span = ranges(values[front], noise[counts])
        scaled = np.maximum((values - low) / span, 0)
        quality, top = scaled.mean(axis=1), values[:, 0].max()
        allowed = values[:, 0] >= top - MOST_LOSS * abs(top)
        close = allowed & (quality >= quality[allowed].max() - CLOSE - 1e-9)
        chosen = np.lexsort((-values[:, 0], -quality, -cheapness.sum(axis=1), ~close))[0]
        best = ranked(pool, kept[0], [*kept, *costs])[0]
        strength = kept[int((scaled[chosen] - scaled[best]).argmax())]
        row = _row(pool, chosen)
        return Pick(row, _reason(row, _row(pool, best), kept, strength, costs[0]))

    pick, note = _among_saved(rule, trials, saved, kept[0])
    assert pick
    return Pick(pick.row, pick.reason, note)


def _reason(
    row: Row, best: Row, metrics: Sequence[Objective], strength: Objective, cost: Objective
) -> str:
    """`best` is the best model on the first metric. `row` gains most over it on `strength`."""
    first, rival = metrics[0], f"trial {best['trial_id']}"
    cheap = "fast" if cost.name == "latency_ms" else "cheap"

    def scores(metric: Objective) -> str:
        ours, theirs = (score_text(own[metric.column]) for own in (row, best))
        return f"{title(metric.name)} is {ours} against {theirs}"

    names = listed(title(goal.name) for goal in metrics)
    if row["trial_id"] == best["trial_id"]:
        score = f"{title(first.name)}, at {score_text(row[first.column])}"
        overall = f" on {names} together" * (len(metrics) > 1)
        return f"the best model on {score}, and no {cheap}er one comes close{overall}"
    opening = f"the {cheap}est model that is close to the best on {names}: its {scores(first)}"
    if (row[cost.column] or 0) >= (best[cost.column] or np.inf):
        return f"{opening} for {rival}, but its {scores(strength)}"
    costs = f"{plain(row[cost.column])} {UNITS[cost.name]} against {plain(best[cost.column])}"
    return f"{opening} for {rival}, with {costs}"


def _among_saved(
    rule: Callable[[pa.Table], Pick | None], trials: pa.Table, saved: Collection[int], by: Objective
) -> tuple[Pick | None, str]:
    """The rule's choice, or else its choice among the models with weights, and a note on that."""
    usable, ideal = _with_weights(trials, saved), rule(trials)
    if not len(usable):
        raise UserError("No completed trial has weights in the run's models/ folder.")
    if ideal is None or ideal.trial_id in saved:
        return ideal, ""
    return rule(usable), (
        f"Trial {ideal.trial_id} ({_values(ideal.row, [by.column])}) would be chosen, but its "
        "weights are not in models/. A search with --keep-models all keeps every completed trial's."
    )


def _with_weights(trials: pa.Table, saved: Collection[int]) -> pa.Table:
    return rows_where(trials, [trial in saved for trial in trials["trial_id"].to_pylist()])


def _row(trials: pa.Table, position: Any) -> Row:
    row: Row = rows_at(trials, [position]).to_pylist()[0]
    return row


def _values(row: Row, columns: list[str]) -> str:
    def text(value: float | None) -> str:
        if value is None:
            return "undefined"
        return f"{value:,}" if isinstance(value, int) else f"{value:.5g}"

    return ", ".join(f"{column} {text(row[column])}" for column in columns)
