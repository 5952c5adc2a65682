"""Which choices of the space mattered: through what they cost, or among models of the same cost.

A ridge regression explains a metric by log cost, log steps and one term for each value of each
key. Fitting the keys together keeps one from taking the credit of another that the sampler paired
it with. A key that matters only once cost is left out acts through the cost.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import stdtrit

from search.results.columns import numbers, varying_keys
from search.results.folder import Run
from search.results.naming import backbone_title, head_title, plain
from search.results.objectives import Objective

FEWEST_TRIALS, FEWEST_FOR_TREND = 12, 6
TRIALS_A_TERM = 3  # With fewer, neither an effect nor the lack of one says anything.
LEAST_IMPORTANCE = 0.01
MOST_NUMBERS = 6  # A numeric key with more values than this is cut into thirds.
RIDGE = 1.0  # A value that was seen once is believed by half.

AT_EQUAL_COST, THROUGH_COST = "Matters, even at equal cost", "Matters, through its cost"
NO_EFFECT, TOO_FEW = "No clear effect", "Too few trials to tell"


@dataclass(frozen=True)
class Level:
    label: str
    tried: int
    on_front: int
    best: float | None
    effect: float | None  # On the metric at equal cost, against the key's average.


@dataclass(frozen=True)
class Choice:
    """`importance` is the share of the metric's variance that is not predicted without the key.

    It is measured on left-out trials, so a key with many values earns nothing by fitting noise,
    and it is zero unless it is twice its standard error.
    """

    key: str
    verdict: str
    importance: float
    levels: list[Level]


@dataclass(frozen=True)
class Trend:
    """What a doubling of `name` adds to the metric, and half the width of its 95% interval."""

    name: str
    gain: float
    margin: float


def searched_keys(run: Run) -> list[str]:
    """The keys that took several values, without those that merely follow from the family."""
    free = _free_keys(run)
    return [key for key in varying_keys(run.trials) if key in free]


def _free_keys(run: Run) -> list[str]:
    free = (key for own in run.families() for key in own if isinstance(own[key], list | dict))
    return ["head", "backbone", *(key for key in free if key in run.trials.column_names)]


def untried(run: Run) -> dict[str, list[str]]:
    """For each key, the values that the space names and no trial has had."""
    lacking = {}
    for key in (*_free_keys(run), "resolution", "scale"):
        values, tried = run.space_values().get(key, []), set(run.trials[key].to_pylist()) - {None}
        # A key that no trial has at all belongs to a head that was not tried, or to none.
        if (tried or key == "head") and (own := [v for v in values if v not in {*tried, "none"}]):
            lacking[key] = [_label(key, value) for value in own]
    return lacking


def final_scores(trials: pa.Table, column: str) -> np.ndarray:
    """NaN for a trial that was cut short. An open-ended one that was beaten did train in full."""
    states = zip(trials["status"].to_pylist(), trials["increment"].to_pylist(), strict=True)
    whole = [status == "completed" or (status == "stopped" and own) for status, own in states]
    return np.where(np.array(whole, bool), numbers(trials, column), np.nan)


def trends(trials: pa.Table, scores: np.ndarray, cost: Objective) -> list[Trend]:
    """Of the cost and, for open-ended trials, of the steps: each with the other held fixed."""
    amounts = _log_amounts(trials, cost)
    fitted = np.isfinite(scores + sum(amounts.values()))
    amounts = {name: own[fitted] for name, own in amounts.items() if len(set(own[fitted])) > 1}
    if fitted.sum() < FEWEST_FOR_TREND or not amounts:
        return []
    design = np.column_stack([np.ones(fitted.sum()), *amounts.values()])
    solver, freedom = np.linalg.pinv(design), len(design) - design.shape[1]
    gains = solver @ scores[fitted]
    variance = np.sum((scores[fitted] - design @ gains) ** 2) / freedom
    margins = stdtrit(freedom, 0.975) * np.sqrt(variance * np.sum(solver**2, axis=1))
    return list(map(Trend, amounts, gains[1:].tolist(), margins[1:].tolist()))


def weigh_choices(
    trials: pa.Table,
    keys: Sequence[str],
    scores: np.ndarray,
    front: set[int],
    metric: Objective,
    cost: Objective,
) -> list[Choice]:
    """Each of `keys`, the most important first."""
    amounts = _log_amounts(trials, cost)
    fitted = np.isfinite(scores + sum(amounts.values()))
    on_front = np.array([trial in front for trial in trials["trial_id"].to_pylist()], bool)
    levels = {key: _levels(key, trials[key].to_pylist()) for key in keys}
    terms = {key: _term(codes[fitted], len(names)) for key, (names, codes) in levels.items()}
    enough = fitted.sum() >= max(
        TRIALS_A_TERM * sum(own.shape[1] for own in terms.values()), FEWEST_TRIALS
    )

    equal, overall = dict.fromkeys(keys, 0.0), dict.fromkeys(keys, 0.0)
    effects: dict[str, np.ndarray] = {}
    if keys and fitted.sum() >= FEWEST_TRIALS and np.ptp(scores[fitted]):
        held = [own[fitted] for own in amounts.values()]
        equal, effects = _fit(scores[fitted], held, terms)
        overall = _fit(scores[fitted], held[1:], terms)[0]

    choices = []
    for key, (labels, codes) in levels.items():
        verdict = NO_EFFECT if enough else TOO_FEW
        verdict = THROUGH_COST if overall[key] >= LEAST_IMPORTANCE else verdict
        verdict = AT_EQUAL_COST if equal[key] >= LEAST_IMPORTANCE else verdict
        if np.sum(np.bincount(codes[fitted & (codes >= 0)]) >= TRIALS_A_TERM) < 2:
            verdict, equal[key], overall[key] = TOO_FEW, 0, 0
        rows = []
        for code, label in enumerate(labels):
            own = codes == code
            reached = scores[own & np.isfinite(scores)].tolist()
            best = max(reached, key=lambda score: metric.sign * score, default=None)
            is_known = reached and verdict == AT_EQUAL_COST
            effect = float(effects[key][code]) if is_known else None
            rows.append(Level(label, int(own.sum()), int((own & on_front).sum()), best, effect))
        choices.append(Choice(key, verdict, equal[key], rows))
    return sorted(choices, key=lambda choice: (-choice.importance, -overall[choice.key]))


def _log_amounts(trials: pa.Table, cost: Objective) -> dict[str, np.ndarray]:
    amounts = {cost.name: numbers(trials, cost.column)}
    if trials["increment"].null_count == 0 < len(trials):
        amounts["steps"] = numbers(trials, "steps") + numbers(trials, "inherited_steps")
    return {name: np.log2(np.where(own > 0, own, np.nan)) for name, own in amounts.items()}


def _label(key: str, value: Any) -> str:
    return {"head": head_title, "backbone": backbone_title}.get(key, plain)(value) or "none"


def _levels(key: str, values: list[Any]) -> tuple[list[str], np.ndarray]:
    """A key's labels, and each trial's index among them: -1 where the key does not apply."""
    distinct = sorted({value for value in values if value is not None})
    if len(distinct) > MOST_NUMBERS and not isinstance(distinct[0], str):
        thirds = np.array_split(distinct, 3)
        labels = [f"{plain(part[0].item(), 2)} to {plain(part[-1].item(), 2)}" for part in thirds]
        index = {value: code for code, part in enumerate(thirds) for value in part.tolist()}
    else:
        labels = [_label(key, value) for value in distinct]
        index = {value: code for code, value in enumerate(distinct)}
    return labels, np.array([index.get(value, -1) for value in values])


def _term(codes: np.ndarray, count: int) -> np.ndarray:
    """Centred indicators. Zero where the key does not apply, which is another key's doing."""
    applies = codes >= 0
    indicators = (codes[:, None] == np.arange(count)).astype(float)
    indicators[applies] -= indicators.sum(axis=0) / max(applies.sum(), 1)
    return indicators


def _fit(
    scores: np.ndarray, held: Sequence[np.ndarray], terms: Mapping[str, np.ndarray]
) -> tuple[dict[str, float], dict[str, np.ndarray]]:
    """Each key's importance and effects, with a parabola in each of the `held` amounts."""
    scaled = [(own - own.mean()) / (own.std() or 1) for own in held]
    fixed = [np.ones(len(scores)), *scaled, *(own**2 for own in scaled)]
    design = np.column_stack([*fixed, *terms.values()])
    owners = np.array([""] * len(fixed) + [key for key, term in terms.items() for _ in term.T])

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
