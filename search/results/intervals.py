"""Bootstrap intervals of mean scores, and which differences they leave in doubt."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from search.pareto.noise import MOST_MODELS, noise_of
from search.results.columns import dense
from search.results.objectives import GFLOPS, Objective, signed_values
from search.results.query import identifier, scan
from spaces.catalog.metrics import SHARES

if TYPE_CHECKING:
    from search.results.folder import Run

RESAMPLES = 1000
TAIL = 0.025  # On each side of a 95% interval.
FEWEST_UNITS = 5  # With fewer, resampling says nothing about other images.


def rows_with_intervals(
    run: "Run", front: pa.Table, objectives: Sequence[Objective]
) -> list[dict[str, Any]]:
    """The rows of `front`, with how far to trust them.

    Each metric among `objectives` gains `val_<metric>_low` and `_high`, its 95% interval.
    `no_better_than` is the cheapest cheaper trial that a row does not clearly beat on any of them.
    """
    rows: list[dict[str, Any]] = front.to_pylist()
    ids = [row["trial_id"] for row in rows]
    metrics = [goal for goal in objectives if not goal.is_cost]
    gains = [
        goal.sign * means
        for goal, means in add_intervals(run, rows, metrics).items()
        if front[goal.column].null_count < len(front)
    ]
    costs = [goal for goal in objectives if goal.is_cost] or [GFLOPS]
    for row, rival in zip(rows, _cheaper_equals(gains, -signed_values(front, costs)), strict=True):
        row["no_better_than"] = None if rival is None else ids[rival]
    return rows


def add_intervals(
    run: "Run", rows: list[dict[str, Any]], metrics: Sequence[Objective], part: str = "val"
) -> dict[Objective, np.ndarray]:
    """Give rows of trials or baselines `<part>_<metric>_low` and `_high`. Returns the resamples."""
    scores = unit_scores(run, [row["trial_id"] for row in rows], metrics, part)
    resampled = {goal: resampled_means(*own) for goal, own in zip(metrics, scores, strict=False)}
    for goal, means in resampled.items():
        column = f"{part}_{goal.name}"
        for row, ends in zip(rows, _ends(means).tolist(), strict=True):
            low, high = (None, None) if row[column] is None or np.isnan(ends[0]) else ends
            row |= {f"{column}_low": low, f"{column}_high": high}
    return resampled


def objective_noise(run: "Run", done: pa.Table, objectives: Sequence[Objective]) -> np.ndarray:
    """For the shared scaling: each objective's noise among the completed trials `done`."""
    ids = done["trial_id"].to_pylist()[-MOST_MODELS:]
    metrics = [goal for goal in objectives if not goal.is_cost]
    scores = unit_scores(run, ids, metrics)
    noise = {
        goal.name: noise_of(sums / np.where(counts, counts, np.nan), goal.name in SHARES)
        for goal, (sums, counts) in zip(metrics, scores, strict=False)
    }
    return np.array([noise.get(goal.name, 0.0) for goal in objectives])


def margin(row: Mapping[str, Any], metric: Objective, part: str = "val") -> float | None:
    """Half the width of a row's interval, if it has one."""
    low, high = (row.get(f"{part}_{metric.name}_{end}") for end in ("low", "high"))
    return None if low is None or high is None else (high - low) / 2


def resampled_means(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(trials, RESAMPLES) means, from the (trials, units) sums and counts of defined scores.

    Every trial gets the same resamples, so the differences between rows are paired. A trial
    with scores for too few units gets NaN. Trials can differ in which units have scores: an empty
    mask counts only against those that mark something on it.
    """
    scored = counts.any(axis=0)
    sums, counts = sums[:, scored], counts[:, scored]
    means = np.full((len(sums), RESAMPLES), np.nan)
    units = sums.shape[1]
    if units >= FEWEST_UNITS:
        times = resamples(units).T.astype(np.float32)
        enough = np.count_nonzero(counts, axis=1) >= FEWEST_UNITS
        sums, counts = sums[enough], counts[enough]
        drawn = counts @ times
        # Under 1% of the resamples can miss all of a trial's scores. They get its plain mean.
        plain = (sums.sum(axis=1) / counts.sum(axis=1))[:, None]
        means[enough] = np.where(drawn > 0, (sums @ times) / np.maximum(drawn, 1), plain)
    return means


def resamples(units: int) -> np.ndarray:
    """(RESAMPLES, units): how often each resample draws each unit."""
    draws = np.random.default_rng(0).integers(units, size=(RESAMPLES, units), dtype=np.int32)
    return np.array([np.bincount(row, minlength=units) for row in draws], np.uint8)


def _ends(means: np.ndarray) -> np.ndarray:
    cut = int(TAIL * RESAMPLES)
    return np.sort(means, axis=1)[:, [cut, -1 - cut]]


def _cheaper_equals(gains: list[np.ndarray], costs: np.ndarray) -> list[int | None]:
    known = np.all([~np.isnan(gain[:, 0]) for gain in gains], axis=0) & np.ones(len(costs), bool)
    found = []
    for trial, cost in enumerate(costs):
        cheaper = (costs <= cost).all(axis=1) & (costs < cost).any(axis=1)
        rivals = np.flatnonzero(cheaper & known & known[trial])
        for gain in gains:
            # The interval of the difference reaches zero when more than its tail is there.
            rivals = rivals[(gain[rivals] >= gain[trial]).sum(axis=1) > TAIL * RESAMPLES]
        found.append(int(rivals[costs[rivals, 0].argmin()]) if rivals.size and gains else None)
    return found


def unit_scores(
    run: "Run", ids: list[int], metrics: Sequence[Objective], part: str = "val"
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each metric, the sum and count of each trial's or baseline's scores in each unit.

    A unit is an image, or a whole group of them: frames of one tree are not independent.
    """
    if not (ids and metrics):
        return []
    scores = ", ".join(f"coalesce(images.{identifier(m.name)}, 'nan')::FLOAT" for m in metrics)
    table = scan(
        run.path,
        f"""
        WITH units AS (
            SELECT image, dense_rank() OVER (ORDER BY coalesce(nullif("group", ''), name)) AS unit
            FROM split
        )
        SELECT trial_id, unit, {scores} FROM images JOIN units USING (image)
        WHERE split = '{part}' AND trial_id IN ({", ".join(map(str, ids))})
        """,
        run.baselines if min(ids) < 0 else (),
    )
    trial, unit, *values = (dense(column) for column in table.columns)
    order = np.argsort(ids)
    _, unit = np.unique(unit, return_inverse=True)
    shape = (len(ids), int(unit.max(initial=0)) + 1)
    cell = order[np.searchsorted(ids, trial, sorter=order)] * shape[1] + unit

    def total(weights: np.ndarray) -> np.ndarray:
        return np.bincount(cell, weights, shape[0] * shape[1]).reshape(shape).astype(np.float32)

    return [(total(np.nan_to_num(value)), total(~np.isnan(value))) for value in values]
