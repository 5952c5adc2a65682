"""The Optuna sampler."""

import contextlib
import math
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from optuna import Study, TrialPruned
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial, TrialState
from threadpoolctl import ThreadpoolController

from search.pareto.forecast import Belief
from search.sampler.acquisition import Acquisition, exploration_for
from search.sampler.candidates import (
    MOST_LISTED,
    CandidateSet,
    TriedConfigs,
    choices_of,
    contains,
    draw,
)
from search.sampler.costs import Costs
from search.sampler.encoding import LOG_STEPS, Params, is_number
from search.sampler.history import TOTAL_STEPS, History, front_of, most_useful
from search.sampler.inferred_space import switch_off
from search.sampler.maximize import (
    CHILDREN,
    LOCAL_SEARCH_ROUNDS,
    POOL,
    Ranked,
    maximize_acquisition,
)
from search.sampler.prior import Prior, PriorMean
from spaces.errors import SegfrontError

_LOCK = threading.RLock()  # For `n_jobs`. Not an attribute, so that a sampler can be copied.
# The matrices are small, and threads that spin would stall beside the trials.
_BLAS = ThreadpoolController()
# With many slots, a fit makes a proposal for each so many of those past the first. What it then
# misses is little beside the results that are still in training. Fewer keep more slots busy.
SLOTS_PER_PLAN, UNBATCHED_SLOTS = 3, 16
# A proposal lowers the utility of the others, so only the leaders need scoring again after it, as
# in the lazy greedy method of Minoux (1978).
RESCORED = 24


@dataclass
class _Batch:
    """Fitted models that go on proposing from `pool`, after trial `latest` and before `end`."""

    acquisition: Acquisition
    pool: Ranked
    latest: int
    end: int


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
        rough_cost: An instant guess at a slow `cost`, which the estimates then only correct.
        passes: How many times its cost a configuration's training takes, if that differs between
            them. It is the first guess at their training times.
        max_cost: No configuration that costs more is returned.
        cost_is_objective: False if every objective is unknown until trained, as is always assumed
            of a study with one objective. The cost then only limits and prices the trials.
        prior: From `paper_prior` or `run_prior`.
        extend: For training with no fixed length, through `propose`. It adds `TOTAL_STEPS` to a
            configuration: all the steps that it would have behind it, inherited ones too. These
            are modelled apart from the other keys, and with more of them a configuration is new.

    A trial's user attribute `progress` (see `search.pareto.forecast`) gives the training time, for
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
        rough_cost: Callable[[Params], float] | None = None,
        passes: Callable[[Params], float] | None = None,
        max_cost: float | None = None,
        cost_is_objective: bool = True,
        prior: Prior | None = None,
        extend: Callable[[Params], Params | None] | None = None,
    ) -> None:
        self._seed = np.random.SeedSequence(seed).entropy
        self._given, self._active, self._allowed = space, active, allowed
        self._features, self._prior, self._cost_is_objective = features, prior, cost_is_objective
        self._costs = Costs(cost, cost_keys, max_cost, self._describe, space is None, rough_cost)
        self._passes, self._extend = passes, extend
        self.noise: np.ndarray | float = 0  # Each objective's, which its scaling will not stretch.
        # By trial number, what the others say of each running trial. Give it to `Halving`.
        self.beliefs: dict[int, Belief] = {}

    def propose(
        self, study: Study, seconds_left: float = math.inf, slots: int = 1
    ) -> dict[str, Any] | None:
        """The parameters that the next `study.ask()` will get, or None if there are none left.

        Configurations that are expected to train within `seconds_left` come first. Where many
        trials train at once, in so many `slots`, one fit of the models serves several proposals.
        """
        with _LOCK:
            self._attach(study)
            trials = self._history.read(study)
            self._history.plans.pop(len(trials), None)
            plan = self._next_of_batch(trials, seconds_left)
            if plan is None:
                batch_size = (slots - UNBATCHED_SLOTS) // SLOTS_PER_PLAN
                plan = self._plan(trials, len(trials), {}, seconds_left, batch_size)
            if plan is None:
                return None
            self._history.plans[len(trials)] = plan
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
            history = self._history
            plan = history.plans.get(trial.number)
            if plan is not None and all(plan.get(k, v) == v for k, v in trial.params.items()):
                if param_name in plan and contains(param_distribution, plan[param_name]):
                    return plan[param_name]
                if param_name not in plan and self._active and param_name in history.known.space:
                    return draw(param_distribution, 1, self._rng(trial.number))[0]  # Inactive.
            trials = self._history.read(study)
            self._history.known.meet(param_name, param_distribution)
            asked = {key: CategoricalDistribution([value]) for key, value in trial.params.items()}
            plan = self._plan(trials, trial.number, {**asked, param_name: param_distribution})
            whole = self._given is not None or (not trial.params and any(t.params for t in trials))
            if plan is None and whole:
                reason = "The space has no allowed configuration left."
                raise TrialPruned(reason) if _stop(study) else SpaceExhausted(reason)
            if plan is None or param_name not in plan:
                # The keys so far were chosen blind, and there is no way back.
                value = draw(param_distribution, 1, self._rng(trial.number))[0]
                plan = {**trial.params, param_name: value}
            self._history.plans[trial.number] = plan
            return plan[param_name]

    def after_trial(
        self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        with _LOCK:
            self._attach(study)
            self._history.plans.pop(trial.number, None)
            if self._costs.lazy or not trial.params:
                return  # Finding out would take counts: the next trial will.
            tried = TriedConfigs(self._history.params(other) for other in self._history.read(study))
            if not self._candidates({}).sample(1, tried, self._rng(trial.number)):
                _stop(study)

    def _attach(self, study: Study) -> None:
        if not hasattr(self, "_history") or self._history.name != study.study_name:
            self._history: History = History(
                study, self._costs, self._given, self._active, self._cost_is_objective
            )
            self._listing: tuple[tuple, CandidateSet] | None = None
            self._prior_mean: PriorMean | None = None
            self._batch: _Batch | None = None

    def _candidates(self, asked: Mapping[str, BaseDistribution]) -> CandidateSet:
        """The space, narrowed to what a trial has `asked` for so far."""
        known = self._history.known
        conditions = {key: rule for key, rule in known.conditions.items() if key not in asked}
        source = ({**known.space, **asked}, conditions)
        if self._listing is None or self._listing[0] != source:
            active = self._active or partial(switch_off, conditions)
            self._listing = source, CandidateSet(source[0], active, self._accepts, self._extend)
        return self._listing[1]

    def _accepts(self, params: Params) -> bool:
        allowed = self._allowed is None or self._allowed(params)
        return allowed and self._history.known.reachable(params) and self._costs.may_permit(params)

    def _describe(self, params: Params) -> Params:
        if self._features is None:
            return params
        extra = {key: value for key, value in self._features(params).items() if value is not None}
        return {**params, **extra}

    def _describe_with_steps(self, params: Params) -> Params:
        if TOTAL_STEPS not in params:
            return self._describe(params)
        row = dict(self._describe(params))
        row[LOG_STEPS] = math.log(row.pop(TOTAL_STEPS))
        return row

    def _rng(self, number: int) -> np.random.Generator:
        spawn_key = (number, len(self._history.known.space))
        return np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=spawn_key))

    @_BLAS.wrap(limits=1, user_api="blas")
    def _plan(
        self,
        trials: Sequence[FrozenTrial],
        number: int,
        asked: Mapping[str, BaseDistribution],
        seconds_left: float = math.inf,
        batch_size: int = 1,
    ) -> Params | None:
        self._batch = None
        self._costs.forget(2 * MOST_LISTED)
        others = [trial for trial in trials if trial.number != number]
        tried, rng = TriedConfigs(map(self._history.params, others)), self._rng(number)
        candidates = self._candidates(asked)
        pool = candidates.sample(POOL, tried, rng)
        if not pool:
            return None
        records = list(filter(None, map(self._history.record, others)))
        if not records and self._given is None and np.isnan(self._costs.count(pool[0]) or 0):
            return _blind_start(pool, candidates.space)
        signs, cost_sign = self._history.signs, self._history.cost_sign
        if self._prior is not None and self._prior_mean is None:
            self._prior_mean = PriorMean(
                self._prior, signs, self._describe, list(map(self._describe, pool))
            )
        front = front_of(records, cost_sign)
        # A pool that did not fill holds all there is.
        rounds, exploration = (
            (LOCAL_SEARCH_ROUNDS, exploration_for(candidates.size))
            if len(pool) == POOL
            else (0, 1.0)
        )
        if rounds:
            leaders = [front[index].params for index in rng.permutation(len(front))]
            leaders = list(filter(candidates.holds, leaders))
            pool += candidates.near(leaders, CHILDREN, tried, rng)
            pool += candidates.again(leaders, tried) if self._extend else []
        records = most_useful(records, front, rng)
        acquisition = Acquisition(
            records,
            front,
            pool,
            self._costs.estimate(pool)[0],
            objectives=len(signs),
            cost_sign=cost_sign,
            describe=self._describe_with_steps,
            prior_mean=self._prior_mean,
            passes=self._passes,
            ranges=candidates.ranges,
            exploration=exploration,
            noise=self.noise,
        )
        best, ranked = maximize_acquisition(
            acquisition, pool, rounds, candidates, self._costs, tried, rng, seconds_left
        )
        running = [record.number for record in records if record.running]
        self.beliefs.clear()
        self.beliefs.update(zip(running, acquisition.beliefs, strict=True))
        if batch_size > 1:
            self._batch = _Batch(acquisition, ranked, number, number + batch_size)
        return self._chosen(best, number, acquisition)

    @_BLAS.wrap(limits=1, user_api="blas")
    def _next_of_batch(self, trials: Sequence[FrozenTrial], seconds_left: float) -> Params | None:
        batch, number = self._batch, len(trials)
        if batch is None or not batch.latest < number < batch.end:
            return None
        batch.latest, candidates = number, self._candidates({})
        tried, rng = TriedConfigs(map(self._history.params, trials)), self._rng(number)
        if not (pool := candidates.again([own for _, own in batch.pool[:RESCORED]], tried)):
            return None
        best, ranked = maximize_acquisition(
            batch.acquisition, pool, 0, candidates, self._costs, tried, rng, seconds_left
        )
        batch.pool = sorted(ranked + batch.pool[RESCORED:], key=lambda own: -own[0])
        return self._chosen(best, number, batch.acquisition)

    def _chosen(self, best: Params | None, number: int, acquisition: Acquisition) -> Params | None:
        if best is not None:
            log_cost = self._costs.estimate([best])[0][0]
            self.beliefs[number] = acquisition.belief(best, log_cost)
            if self._batch:
                acquisition.add_running(best, log_cost)
        return best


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
