"""The Optuna sampler."""

import contextlib
import math
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from optuna import Study, TrialPruned
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.samplers import BaseSampler
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from search.engine.sampler.acquisition import Acquisition, boldness_for
from search.engine.sampler.choice import POOL, choose
from search.engine.sampler.costs import Costs, log_of
from search.engine.sampler.discovery import Discovery, switch_off
from search.engine.sampler.encoding import Params, is_number
from search.engine.sampler.history import Record, front_of, most_useful
from search.engine.sampler.options import (
    MOST_LISTED,
    Options,
    Tried,
    choices_of,
    contains,
    draw,
)
from search.engine.sampler.prior import Hunch, Prior
from spaces.errors import SegfrontError

_LOCK = threading.RLock()  # For `n_jobs`. Not an attribute, so that a sampler can be copied.


class SpaceExhausted(SegfrontError):
    """Every allowed configuration has been tried."""


class ParetoSampler(BaseSampler):
    """Picks the configuration with the most expected hypervolume gain for its training time.

    It serves any study whose last objective is known before the trial runs, and never repeats a
    configuration. When a finite space is used up, `study.optimize` stops, `propose` returns None,
    and a trial from `study.ask` raises `SpaceExhausted`. All it knows comes from the study, so a
    new sampler resumes where another left off.

    Args:
        cost: Maps parameters to the last objective (positive), or to None if they are not allowed.
        seed: Makes the suggestions repeatable.
        space: The distributions, if known beforehand. Without it they are learned from the trials,
            and a trial that meets a new key can only be checked against `cost` at its last key.
        active: Drops the keys that do not apply. By default, that is learned from the trials.
        allowed: An instant test of a configuration, made before `cost`.
        features: Descriptors of a configuration, such as its family and size: names or numbers.
            It also gets the prior's configurations, whose keys and values may be others.
        cost_keys: Says that `cost` is slow and depends on these keys alone. It is then estimated,
            and called for a few configurations a suggestion, always including the one returned.
        max_cost: No configuration that costs more is returned.
        cost_is_objective: False if every objective is unknown until trained, as is always assumed
            of a study with one objective. The cost then only limits and prices the trials.
        prior: From `paper_prior` or `run_prior`.

    A trial's user attribute `progress` (see `search.engine.halving`) gives the training time, for
    which the cost otherwise stands in, and the early scores of running and pruned trials.
    """

    def __init__(
        self,
        cost: Callable[[dict[str, Any]], float | None],
        seed: int | None = None,
        *,
        space: Mapping[str, BaseDistribution] | None = None,
        active: Callable[[dict[str, Any]], Params] | None = None,
        allowed: Callable[[Params], bool] | None = None,
        features: Callable[[Params], Params] | None = None,
        cost_keys: Collection[str] | None = None,
        max_cost: float | None = None,
        cost_is_objective: bool = True,
        prior: Prior | None = None,
    ) -> None:
        self._seed = np.random.SeedSequence(seed).entropy
        self._given, self._active, self._allowed = space, active, allowed
        self._features, self._prior, self._cost_is_objective = features, prior, cost_is_objective
        self._costs = Costs(cost, cost_keys, max_cost, self._describe, partial=space is None)
        self._study_name: str | None = None

    def propose(self, study: Study, seconds_left: float = math.inf) -> dict[str, Any] | None:
        """The parameters that the next `study.ask()` will get, or None if there are none left.

        Configurations that are expected to train within `seconds_left` come first.
        """
        with _LOCK:
            trials = self._read(study)
            self._plans.pop(len(trials), None)
            plan = self._plan(study, trials, len(trials), {}, seconds_left)
            if plan is None:
                return None
            self._plans[len(trials)] = plan
            return dict(plan)

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        # A whole configuration is planned at its first key and handed out key by key, so that it
        # can be planned again if the objective asks for something unforeseen.
        return {}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return {}

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        with _LOCK:
            self._attach(study)
            plan = self._plans.get(trial.number)
            if plan is not None and all(plan.get(k, v) == v for k, v in trial.params.items()):
                if param_name in plan and contains(param_distribution, plan[param_name]):
                    return plan[param_name]
                if param_name not in plan and self._active and param_name in self._known.space:
                    return draw(param_distribution, 1, self._rng(trial.number))[0]  # Unused.
            trials = self._read(study)
            self._known.meet(param_name, param_distribution)
            asked = {key: CategoricalDistribution([value]) for key, value in trial.params.items()}
            plan = self._plan(
                study, trials, trial.number, {**asked, param_name: param_distribution}
            )
            if plan is None and (self._given is not None or not trial.params) and self._records:
                self._plans.pop(trial.number, None)
                if _stop(study):
                    raise TrialPruned(SpaceExhausted.__doc__)
                raise SpaceExhausted(SpaceExhausted.__doc__)
            if plan is None and self._given is not None:
                raise SpaceExhausted("The space has no allowed configuration left.")
            if plan is None or param_name not in plan:
                # The keys so far were chosen blind, and there is no way back.
                value = draw(param_distribution, 1, self._rng(trial.number))[0]
                plan = {**trial.params, param_name: value}
            self._plans[trial.number] = plan
            return plan[param_name]

    def after_trial(
        self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        with _LOCK:
            self._attach(study)
            self._plans.pop(trial.number, None)
            if self._costs.lazy or not trial.params:
                return  # Finding out would take counts: the next trial will.
            tried = Tried(self._params(other) for other in self._read(study))
            if not self._options({}).sample(1, tried, self._rng(trial.number)):
                _stop(study)

    def _attach(self, study: Study) -> None:
        if study.study_name != self._study_name:
            self._study_name = study.study_name
            self._known = Discovery(dict(self._given or {}))
            self._plans: dict[int, Params] = {}
            self._records: dict[int, Record | None] = {}
            self._listing: tuple[tuple, Options] | None = None
            self._hunch: Hunch | None = None

    def _read(self, study: Study) -> list[FrozenTrial]:
        """The study's trials, after taking in those that have finished since the last call."""
        self._attach(study)
        trials = study.get_trials(deepcopy=False)
        for trial in trials:
            if trial.number not in self._records:
                if self._given is None:
                    self._known.learn(trial)
                if trial.state.is_finished():
                    self._records[trial.number] = self._record(study, trial)
        return trials

    def _params(self, trial: FrozenTrial) -> Params:
        if record := self._records.get(trial.number):
            return record.params
        if trial.number in self._plans and not trial.state.is_finished():
            return {**self._plans[trial.number], **self._applicable(trial.params)}
        return self._applicable(trial.params)

    def _applicable(self, params: Params) -> Params:
        return self._active(dict(params)) if self._active and params else params

    def _record(self, study: Study, trial: FrozenTrial) -> Record | None:
        """None for a trial that says nothing of any configuration's quality."""
        params, (signs, cost_sign) = self._params(trial), self._signs(study)
        if not params:
            return None
        log_cost = self._costs.count(params)
        if cost_sign and trial.values and log_cost is not None and math.isnan(log_cost):
            log_cost = log_of(trial.values[-1])
        if log_cost is not None and math.isnan(log_cost) and trial.state == TrialState.COMPLETE:
            raise ValueError(f"cost({params}) must return a number, or None if it is not allowed.")
        if log_cost is None or not math.isfinite(log_cost):
            return None
        return Record.of(trial, params, signs, log_cost)

    def _signs(self, study: Study) -> tuple[np.ndarray, int]:
        """The directions of the objectives to be modelled, and the cost's (0 if it is none)."""
        signs = np.array([1 if d == StudyDirection.MAXIMIZE else -1 for d in study.directions])
        if self._cost_is_objective and len(signs) > 1:
            return signs[:-1], int(signs[-1])
        return signs, 0

    def _options(self, asked: Mapping[str, BaseDistribution]) -> Options:
        """The space, narrowed to what a trial has `asked` for so far."""
        conditions = {key: rule for key, rule in self._known.conditions.items() if key not in asked}
        source = ({**self._known.space, **asked}, conditions)
        if self._listing is None or self._listing[0] != source:
            active = self._active or partial(switch_off, conditions)
            self._listing = source, Options(source[0], active, self._accepts)
        return self._listing[1]

    def _accepts(self, params: Params) -> bool:
        allowed = self._known.reachable(params) and (self._allowed is None or self._allowed(params))
        return allowed and self._costs.may_permit(params)

    def _describe(self, params: Params) -> Params:
        if self._features is None:
            return params
        extra = {key: value for key, value in self._features(params).items() if value is not None}
        return {**params, **extra}

    def _rng(self, number: int) -> np.random.Generator:
        spawn_key = (number, len(self._known.space))
        return np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=spawn_key))

    def _plan(
        self,
        study: Study,
        trials: Sequence[FrozenTrial],
        number: int,
        asked: Mapping[str, BaseDistribution],
        seconds_left: float = math.inf,
    ) -> Params | None:
        self._costs.forget(2 * MOST_LISTED)
        others = [trial for trial in trials if trial.number != number]
        tried, rng = Tried(map(self._params, others)), self._rng(number)
        options = self._options(asked)
        pool = options.sample(POOL, tried, rng)
        if not pool:
            return None
        known = (
            self._records[t.number] if t.number in self._records else self._record(study, t)
            for t in others
        )
        records = [record for record in known if record is not None]
        if not records and self._given is None and np.isnan(self._costs.count(pool[0]) or 0):
            return _blind_start(pool, options.space)
        signs, cost_sign = self._signs(study)
        if self._prior is not None and self._hunch is None:
            self._hunch = Hunch(self._prior, signs, self._describe, list(map(self._describe, pool)))
        front = front_of(records, cost_sign)
        fit = partial(
            Acquisition,
            most_useful(records, front, rng),
            front,
            objectives=len(signs),
            cost_sign=cost_sign,
            describe=self._describe,
            hunch=self._hunch,
            ranges=options.ranges,
            boldness=boldness_for(options.size) if len(pool) == POOL else 1.0,
        )
        leaders = [record.params for record in front if options.holds(record.params)]
        return choose(fit, pool, leaders, options, self._costs, tried, rng, seconds_left)


def _blind_start(pool: Sequence[Params], space: Mapping[str, BaseDistribution]) -> Params:
    """Before any cost is known, the smallest of the listed numbers is the best bet for cheap."""
    sizes = [key for key in space if all(map(is_number, choices_of(space[key]) or [None]))]
    return min(pool, key=lambda params: [params.get(key, 0) for key in sizes])


def _stop(study: Study) -> bool:
    """End `study.optimize`, if that is what drives the study."""
    with contextlib.suppress(RuntimeError):
        study.stop()
        return True
    return False
