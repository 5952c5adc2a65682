"""Asking a sampler for the next candidate.

A sampler reads an Optuna study, so one is derived from the store before each proposal. It never
holds a test score. It also takes the stock samplers' repeats and impossible proposals, which are
no part of the run's record.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

import optuna
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from search.pareto.forecast import Belief
from search.sampler.pareto import ParetoSampler
from search.scheduling.trials import OPTUNA_STATES, Trial, TrialStore
from spaces.keys import Params
from trainables.models.cost.flops import Cost

STOCK_ATTEMPTS = 8  # Refused proposals in a row, after which one is drawn at random.
RANDOM_ATTEMPTS = 5000


class Problem(Protocol):
    """What is searched. `chosen` holds the keys of `distributions`, and `params` all keys."""

    objectives: tuple[str, ...]
    maximize: list[bool]
    cost_is_objective: bool  # Whether the last objective is the price.
    distributions: dict[str, BaseDistribution]

    def complete(self, chosen: Params) -> dict[str, Any]: ...

    def cost(self, chosen: Params) -> Cost | None:
        """None if it is not allowed."""

    def price(self, cost: Cost) -> float:
        """The one cost that the sampler and halving know: the last objective, or else FLOPs."""

    def rungs(self, params: Params) -> Sequence[int]:
        """The epochs after which it is scored, up to its last."""

    def sampler(self, earlier_trials: int) -> BaseSampler | Iterator[Params]:
        """Or a grid."""


class Proposer:
    def __init__(self, problem: Problem, store: TrialStore, seed: int) -> None:
        self._problem, self._store, self._changes = problem, store, store.watch()
        self._sampler = problem.sampler(len(store.trials))
        self._random = optuna.samplers.RandomSampler((seed + len(store.trials)) % 2**32)
        self._storage = optuna.storages.InMemoryStorage()
        self._study = optuna.create_study(
            storage=self._storage,
            directions=directions_of(problem.maximize),
            sampler=self._sampler if isinstance(self._sampler, BaseSampler) else self._random,
        )
        self._tried = {frozenset(trial.params.items()) for trial in store.trials}
        # By trial_id: the trial's number in the study.
        earlier = (trial.suggestion for trial in store.trials)
        self._numbers = [self._add(own.params, own.system_attrs).number for own in earlier]

    @property
    def beliefs(self) -> Mapping[int, Belief]:
        """By trial_id: our sampler's numbers are the same, as none of its proposals is refused."""
        return self._sampler.beliefs if isinstance(self._sampler, ParetoSampler) else {}

    def add_trial(self, seconds_left: float) -> Trial | None:
        """Add an allowed candidate that has not been tried to the store, if there is one."""
        for _, trial in self._changes():
            number = self._numbers[trial.trial_id]
            self._storage.set_trial_user_attr(number, "progress", vars(trial.progress))
            if trial.state.is_finished:
                self._study.tell(number, trial.values, OPTUNA_STATES[trial.state])
        if (suggestion := self._suggest(seconds_left)) is None:
            return None
        problem = self._problem
        params, cost = problem.complete(suggestion.params), problem.cost(suggestion.params)
        assert cost is not None
        self._numbers.append(suggestion.number)
        self._tried.add(frozenset(params.items()))
        return self._store.add(suggestion, params, cost, problem.rungs(params)[-1])

    def _suggest(self, seconds_left: float) -> FrozenTrial | None:
        sampler, distributions = self._sampler, self._problem.distributions
        chosen: Params | None
        if not isinstance(sampler, BaseSampler):
            chosen = next(filter(self._is_new, sampler), None)
        elif not distributions:
            chosen = {} if self._is_new({}) else None
        elif isinstance(sampler, ParetoSampler):
            chosen = sampler.propose(self._study, seconds_left)
        else:
            for _ in range(STOCK_ATTEMPTS):
                asked = self._storage.get_trial(self._study.ask(distributions).number)
                if self._is_new(asked.params):
                    return asked
                self._study.tell(asked.number, state=TrialState.PRUNED)
            draw = self._random.sample_independent
            draws = (
                {key: draw(self._study, asked, key, own) for key, own in distributions.items()}
                for _ in range(RANDOM_ATTEMPTS)
            )
            chosen = next(filter(self._is_new, draws), None)
        return None if chosen is None else self._add(chosen, {})

    def _is_new(self, chosen: Params) -> bool:
        untried = frozenset(self._problem.complete(chosen).items()) not in self._tried
        return untried and self._problem.cost(chosen) is not None

    def _add(self, chosen: Params, system_attrs: dict[str, Any]) -> FrozenTrial:
        distributions = {k: own for k, own in self._problem.distributions.items() if k in chosen}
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
