"""Asking a sampler for the next candidate.

A sampler reads an Optuna study, so one is derived from the store before each proposal. It never
holds a test score. It also takes the stock samplers' repeats and impossible proposals, which are
no part of the run's record.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, IntDistribution
from optuna.samplers import BaseSampler
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from search.pareto.forecast import Belief
from search.sampler.history import TOTAL_STEPS
from search.sampler.pareto import ParetoSampler
from search.scheduling.lineage import Lineage, Plan
from search.scheduling.steering import Steering
from search.scheduling.trials import OPTUNA_STATES, Origin, Trial, TrialStore
from spaces.keys import Params
from trainables.models.cost.flops import Cost

STOCK_ATTEMPTS = 8  # Refused proposals in a row, after which one is drawn at random.
RANDOM_ATTEMPTS = 5000
# In the survey, a candidate makes this many untried choices, or as many as are left. More ends it
# sooner, and leaves their effects harder to tell apart.
SURVEY_NOVELTY = 2


class Problem(Protocol):
    """What is searched. `chosen` holds the keys of `distributions`, and `params` all keys."""

    objectives: tuple[str, ...]
    maximize: list[bool]
    is_open_ended: bool  # Whether any candidate has an `increment`.
    # If all descends from one given model, the steps that it has had. Trial 0 only scores it.
    head_start: int | None
    cost_is_objective: bool  # Whether the last objective is the price.
    distributions: dict[str, BaseDistribution]

    def complete(self, chosen: Params) -> dict[str, Any]: ...

    def cost(self, chosen: Params) -> Cost | None:
        """None if it is not allowed."""

    def latency_ms(self, params: Params) -> float | None:
        """If it was timed before its training."""

    def price(self, cost: Cost) -> float:
        """The one cost that the sampler and halving know: the last objective, or else FLOPs."""

    def rungs(self, params: Params) -> Sequence[int]:
        """The epochs after which it is scored, up to its last."""

    def noise(self, completed: Sequence[Trial]) -> np.ndarray | None:
        """Of each objective. None if it is not known, and then they all steer."""

    def sampler(
        self, earlier_trials: int, steering: Steering, proposer: "Proposer"
    ) -> BaseSampler | Iterator[Params]:
        """Or a grid."""


class Proposer:
    def __init__(
        self, problem: Problem, store: TrialStore, seed: int, steering: Steering | None = None
    ) -> None:
        self.steering = steering or Steering.by_all(len(problem.objectives))
        self.lineage = Lineage(store, 1 if problem.maximize[0] else -1)
        self._problem, self._store, self._changes = problem, store, store.watch()
        self._sampler = problem.sampler(len(store.trials), self.steering, self)
        surveys = problem.is_open_ended and isinstance(self._sampler, ParetoSampler)
        self._novelty = SURVEY_NOVELTY if surveys else 0
        self._random = optuna.samplers.RandomSampler((seed + len(store.trials)) % 2**32)
        self._storage = optuna.storages.InMemoryStorage()
        self._study = optuna.create_study(
            storage=self._storage,
            directions=directions_of(self.steering.chosen(problem.maximize)),
            sampler=self._sampler if isinstance(self._sampler, BaseSampler) else self._random,
        )
        self._tried = {self._identity(trial.suggestion.params) for trial in store.trials}
        # By trial_id: the trial's number in the study.
        earlier = (trial.suggestion for trial in store.trials)
        self._numbers = [self._add(own.params, own.system_attrs).number for own in earlier]

    @property
    def beliefs(self) -> Mapping[int, Belief]:
        """By trial_id: our sampler's numbers are the same, as none of its proposals is refused."""
        return self._sampler.beliefs if isinstance(self._sampler, ParetoSampler) else {}

    def add_trial(
        self, seconds_left: float, is_early: bool = False, slots: int = 1
    ) -> Trial | None:
        """Add an allowed candidate that has not been tried to the store, if there is one.

        While the search `is_early`, it surveys an open-ended space. Otherwise the first
        architecture would keep winning by its head start alone.
        """
        for _, trial in self._changes():
            number = self._numbers[trial.trial_id]
            progress = self.steering.progress(trial.progress)
            self._storage.set_trial_user_attr(number, "progress", progress)
            if values := trial.steering_values:
                self._study.tell(number, self.steering.chosen(values))
            elif trial.state.is_finished:
                self._study.tell(number, state=OPTUNA_STATES[trial.state])
        self.lineage.refresh()
        self._novelty *= is_early
        while (suggestion := self._suggest(seconds_left, slots)) is None and self._novelty:
            self._novelty -= 1
        if suggestion is None:
            return None
        problem, origin = self._problem, None
        params, cost = problem.complete(suggestion.params), problem.cost(suggestion.params)
        assert cost is not None
        if "increment" in params:
            plan = self._plan(params)
            params, origin = params | {"steps": plan.steps}, plan.origin
        self._numbers.append(suggestion.number)
        self._tried.add(self._identity(suggestion.params))
        return self._store.add(suggestion, params, cost, problem.rungs(params)[-1], origin)

    def extended(self, chosen: Params) -> Params | None:
        """`chosen` with the steps that it would reach, if it is open-ended. None for "not now"."""
        params = self._problem.complete(chosen)
        if "increment" not in params:
            return chosen
        if self.lineage.novelty(params) < self._novelty:
            return None
        plan = self._plan(params)
        if self._problem.head_start is not None and plan.steps and plan.origin.parent is None:
            return None
        return {**chosen, TOTAL_STEPS: plan.total_steps}

    def _plan(self, params: Params) -> Plan:
        if self._problem.head_start is not None and not self._store.trials:
            return Plan(Origin(None, self._problem.head_start), 0)
        return self.lineage.plan(params)

    def _suggest(self, seconds_left: float, slots: int) -> FrozenTrial | None:
        sampler, distributions = self._sampler, self._problem.distributions
        chosen: Params | None
        if not isinstance(sampler, BaseSampler):
            chosen = self._first_new(sampler)
        elif not distributions:
            chosen = self._first_new([{}])
        elif isinstance(sampler, ParetoSampler):
            sampler.noise = self.steering.noise
            chosen = sampler.propose(self._study, seconds_left, slots)
        else:
            for _ in range(STOCK_ATTEMPTS):
                asked = self._study.ask(distributions)
                if (chosen := self._first_new([asked.params])) is not None:
                    if total := chosen.get(TOTAL_STEPS):
                        asked.suggest_int(TOTAL_STEPS, total, total)
                    return self._storage.get_trial(asked.number)
                self._study.tell(asked.number, state=TrialState.PRUNED)
            draw, last = self._random.sample_independent, self._storage.get_trial(asked.number)
            chosen = self._first_new(
                {key: draw(self._study, last, key, own) for key, own in distributions.items()}
                for _ in range(RANDOM_ATTEMPTS)
            )
        return None if chosen is None else self._add(chosen, {})

    def _first_new(self, offers: Iterable[Params]) -> Params | None:
        for chosen in map(self.extended, offers):
            if chosen is None or self._identity(chosen) in self._tried:
                continue
            if self._problem.cost(chosen) is not None:
                return chosen
        return None

    def _identity(self, chosen: Params) -> tuple[frozenset, int | None]:
        return frozenset(self._problem.complete(chosen).items()), chosen.get(TOTAL_STEPS)

    def _add(self, chosen: Params, system_attrs: dict[str, Any]) -> FrozenTrial:
        total = chosen.get(TOTAL_STEPS, 0)
        known = self._problem.distributions | {TOTAL_STEPS: IntDistribution(total, total)}
        distributions = {key: own for key, own in known.items() if key in chosen}
        template = optuna.trial.create_trial(
            state=TrialState.RUNNING,
            params={key: chosen[key] for key in distributions},
            distributions=distributions,
            system_attrs=system_attrs,
        )
        study_id = self._storage.get_study_id_from_name(self._study.study_name)
        return self._storage.get_trial(self._storage.create_new_trial(study_id, template))


def directions_of(maximize: Sequence[bool]) -> list[StudyDirection]:
    return [StudyDirection.MAXIMIZE if up else StudyDirection.MINIMIZE for up in maximize]
