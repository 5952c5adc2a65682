"""What the sampler reads of a trial. No user attribute but `progress` is ever looked at."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from search.pareto.forecast import Curve
from search.pareto.fronts import is_nondominated
from search.sampler.costs import Costs
from search.sampler.encoding import Params
from search.sampler.inferred_space import InferredSpace

TOTAL_STEPS = "total_steps"  # See the sampler's `extend`.
MOST_RECORDS = 256  # For the models. A suggestion's time grows as its cube.


@dataclass(frozen=True)
class Record:
    number: int
    params: Params
    curve: Curve
    running: bool
    failed: bool
    seconds: float | None  # Of a whole training, at the pace so far.

    @classmethod
    def of(cls, trial: FrozenTrial, params: Params, signs: np.ndarray, log_cost: float) -> "Record":
        progress = trial.user_attrs.get("progress")
        if not isinstance(progress, dict) or "rungs" not in progress:
            progress = None  # Another study's attribute of the same name.
        scored = trial.state == TrialState.COMPLETE and all(map(math.isfinite, trial.values))
        stopped = trial.state == TrialState.PRUNED and progress is not None
        running = not trial.state.is_finished()
        failed = not (scored or stopped or running)
        seconds = None
        if progress and progress["trained"] and progress["seconds"] > 0:
            seconds = progress["seconds"] * progress["epochs"] / progress["trained"]
        final = trial.values if scored else None
        curve = Curve.of(None if failed else progress, signs, log_cost, final)
        return cls(trial.number, params, curve, running, failed, seconds)


class History:
    """A study's trials, each finished one read once, and the plans of those still being asked.

    `signs` has the directions of the objectives to be modelled; `cost_sign` the cost's, or 0 if
    it is no objective.
    """

    def __init__(
        self,
        study: Study,
        costs: Costs,
        space: Mapping[str, BaseDistribution] | None,
        active: Callable[[dict], Params] | None,
        cost_is_objective: bool,
    ) -> None:
        self.name, self.known = study.study_name, InferredSpace(dict(space or {}))
        self.plans: dict[int, Params] = {}
        self._costs, self._active, self._learns = costs, active, space is None
        self._finished: dict[int, Record | None] = {}
        signs = np.array([1 if d == StudyDirection.MAXIMIZE else -1 for d in study.directions])
        known = cost_is_objective and len(signs) > 1
        self.signs, self.cost_sign = (signs[:-1], int(signs[-1])) if known else (signs, 0)

    def read(self, study: Study) -> list[FrozenTrial]:
        trials = study.get_trials(deepcopy=False)
        for trial in trials:
            if trial.number not in self._finished:
                if self._learns:
                    self.known.learn(trial)
                if trial.state.is_finished():
                    self.plans.pop(trial.number, None)
                    self._finished[trial.number] = self.record(trial)
        return trials

    def params(self, trial: FrozenTrial) -> Params:
        if record := self._finished.get(trial.number):
            return record.params
        params = {**self.plans.get(trial.number, {}), **trial.params}
        if not (self._active and params):
            return params
        return {**self._active(params), **{k: v for k, v in params.items() if k == TOTAL_STEPS}}

    def record(self, trial: FrozenTrial) -> Record | None:
        """None for a trial that says nothing of any configuration's quality."""
        if trial.number in self._finished:
            return self._finished[trial.number]
        params = self.params(trial)
        log_cost = self._costs.count(params) if params else None
        if log_cost is not None and math.isnan(log_cost) and trial.state == TrialState.COMPLETE:
            found = self._costs.exact(dict(params))  # No key is missing now: let its error out.
            raise ValueError(f"cost({params}) is {found}. Return a number, or None to forbid it.")
        if log_cost is None or not math.isfinite(log_cost):
            return None
        return Record.of(trial, params, self.signs, log_cost)


def front_of(records: Sequence[Record], cost_sign: int) -> list[Record]:
    """The completed records that no other dominates. A `cost_sign` of 0 leaves the cost out."""
    done = [record for record in records if record.curve.final is not None]
    points = [np.append(r.curve.final, cost_sign * r.curve.log_cost) for r in done]  # type: ignore[arg-type]
    kept = is_nondominated(np.array(points))
    return [record for record, keep in zip(done, kept, strict=True) if keep]


def most_useful(
    records: Sequence[Record], front: Sequence[Record], rng: np.random.Generator
) -> list[Record]:
    """A bounded choice for the models, in random order: running, on the front, recent, others."""
    shuffled = [records[index] for index in rng.permutation(len(records))]
    if len(records) <= MOST_RECORDS:
        return shuffled
    quarter, on_front = MOST_RECORDS // 4, set(map(id, front))
    wanted = [
        *[record for record in records if record.running][-quarter:],
        *[record for record in shuffled if id(record) in on_front][:quarter],
        *records[-quarter:],
        *shuffled,
    ]
    kept = set(list(dict.fromkeys(map(id, wanted)))[:MOST_RECORDS])
    return [record for record in shuffled if id(record) in kept]
