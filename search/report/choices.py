"""Which choices of the space mattered, among models of the same cost.

A ridge regression explains a metric by log cost plus one term for each value of each key. Fitting
the keys together keeps one from taking the credit of another that the sampler paired it with.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from search.results.columns import numbers, varying_keys
from search.results.naming import backbone_title, head_title, plain
from search.results.objectives import Objective

FEWEST_TRIALS = 12
MOST_NUMBERS = 6  # A numeric key with more values than this is cut into thirds.
RIDGE = 1.0  # A value that was seen once is believed by half.


@dataclass(frozen=True)
class Level:
    label: str
    tried: int
    completed: int
    on_front: int
    effect: float | None  # On the metric, against the key's average.


@dataclass(frozen=True)
class Choice:
    """`importance` is the share of the metric's variance that is not predicted without the key.

    It is measured on left-out trials, so a key with many values earns nothing by fitting noise,
    and it is zero unless it is twice its standard error.
    """

    key: str
    importance: float | None
    levels: list[Level]


def weigh_choices(
    trials: pa.Table, front: set[int], metric: Objective, cost: Objective
) -> list[Choice]:
    """Every key that varied, the most important first."""
    scores, costs = numbers(trials, metric.column), numbers(trials, cost.column)
    done = np.array([status == "completed" for status in trials["status"].to_pylist()], bool)
    on_front = np.array([trial in front for trial in trials["trial_id"].to_pylist()], bool)
    fitted = done & np.isfinite(scores + costs)
    levels = {key: _levels(key, trials[key].to_pylist()) for key in varying_keys(trials)}

    importances: dict[str, float] = {}
    effects: dict[str, np.ndarray] = {}
    if fitted.sum() >= FEWEST_TRIALS and np.ptp(scores[fitted]):
        terms = {key: _term(codes[fitted], len(names)) for key, (names, codes) in levels.items()}
        importances, effects = _fit(scores[fitted], np.log(np.maximum(costs[fitted], 1e-9)), terms)

    choices = []
    for key, (labels, codes) in levels.items():
        counts = [Counter(chosen.tolist()) for chosen in (codes, codes[done], codes[on_front])]
        rows = []
        for code, label in enumerate(labels):
            tried, finished, best = (count[code] for count in counts)
            effect = float(effects[key][code]) if effects and finished else None
            rows.append(Level(label, tried, finished, best, effect))
        choices.append(Choice(key, importances.get(key), rows))
    return sorted(choices, key=lambda choice: -(choice.importance or 0))


def _levels(key: str, values: list[Any]) -> tuple[list[str], np.ndarray]:
    """A key's labels, and each trial's index among them: -1 where the key does not apply."""
    distinct = sorted({value for value in values if value is not None})
    if len(distinct) > MOST_NUMBERS and not isinstance(distinct[0], str):
        thirds = np.array_split(distinct, 3)
        labels = [f"{plain(part[0].item(), 2)} to {plain(part[-1].item(), 2)}" for part in thirds]
        index = {value: code for code, part in enumerate(thirds) for value in part.tolist()}
    else:
        name = {"head": head_title, "backbone": backbone_title}.get(key, plain)
        labels = [name(value) or "none" for value in distinct]
        index = {value: code for code, value in enumerate(distinct)}
    return labels, np.array([index.get(value, -1) for value in values])


def _term(codes: np.ndarray, count: int) -> np.ndarray:
    """Centred indicators. Zero where the key does not apply, which is another key's doing."""
    applies = codes >= 0
    indicators = (codes[:, None] == np.arange(count)).astype(float)
    indicators[applies] -= indicators.sum(axis=0) / max(applies.sum(), 1)
    return indicators


def _fit(
    scores: np.ndarray, log_cost: np.ndarray, terms: dict[str, np.ndarray]
) -> tuple[dict[str, float], dict[str, np.ndarray]]:
    scaled = (log_cost - log_cost.mean()) / (log_cost.std() or 1)
    design = np.column_stack([np.vander(scaled, 3), *terms.values()])
    owners = np.array(["", "", "", *(key for key, term in terms.items() for _ in term.T)])

    def ridge(kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weights, and the squared errors of predicting each trial from the others."""
        inputs = design[:, kept]
        penalty = np.diag(np.where(owners[kept] == "", 1e-3, RIDGE))
        solver = np.linalg.solve(inputs.T @ inputs + penalty, inputs.T)
        weights = solver @ scores
        leverage = np.einsum("ij,ji->i", inputs, solver)
        return weights, ((scores - inputs @ weights) / (1 - leverage)) ** 2

    weights, errors = ridge(np.ones(len(owners), bool))
    importances, effects = {}, {}
    for key, term in terms.items():
        loss = (ridge(owners != key)[1] - errors) / scores.var()
        is_clear = loss.mean() > 2 * loss.std() / np.sqrt(len(loss))
        importances[key] = min(float(loss.mean()), 1) if is_clear else 0
        own = weights[owners == key]
        # A column's minimum is minus its value's share of the trials, so this centres them.
        effects[key] = own + term.min(axis=0) @ own
    return importances, effects
