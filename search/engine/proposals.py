"""Asking the chosen sampler for the next candidate.

The sampler sees a study of its own, in memory. That study never holds a test score, and takes
the stock samplers' repeats and impossible proposals, which are no part of the run's record.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial, TrialState

from search.engine.brief import Brief
from search.engine.ledger import STATES, Trial, directions_of
from search.engine.sampler.forecast import Belief
from search.engine.sampler.pareto import ParetoSampler
from search.engine.sampler.prior import Prior, paper_prior, run_prior
from search.results.columns import completed
from search.results.folder import load_run
from spaces.backbones import backbone_row
from spaces.candidate import ARCHITECTURE_KEYS, NO_BACKBONE, Architecture, resized_shape
from spaces.errors import UserError
from spaces.keys import READERS, Params, architecture_of, candidate_of
from spaces.rough_cost import rough_gflops
from spaces.settings import KNOWN_COSTS
from spaces.space import FAMILY, Range, Space
from trainables.models.flops import Cost, count

STOCK_SAMPLERS = {
    "tpe": optuna.samplers.TPESampler,
    "nsga2": optuna.samplers.NSGAIISampler,
    "gp": optuna.samplers.GPSampler,
    "random": optuna.samplers.RandomSampler,
}
STOCK_ATTEMPTS = 8  # Refused proposals in a row, after which one is drawn at random.
RANDOM_ATTEMPTS = 5000


@dataclass(frozen=True)
class Proposal:
    asked: FrozenTrial
    params: dict[str, Any]
    cost: Cost


class Proposals:
    def __init__(self, brief: Brief, earlier: Iterable[tuple[FrozenTrial, Trial]]) -> None:
        self._brief, self._space = brief, brief.space
        self._distributions = distributions_of(brief.space)
        self._count = cache(partial(count, photo=brief.task.photo_shape))
        self._refused: set[Architecture] = set()
        self._tried: set[frozenset[tuple[str, Any]]] = set()
        self._numbers: list[int] = []  # By trial_id: the trial's number in the sampler's study.
        self._storage = optuna.storages.InMemoryStorage()
        earlier = list(earlier)
        seed = (brief.settings.seed + len(earlier)) % 2**32  # A resumed search must draw anew.
        self._by_params = brief.objectives[-1] == "params"
        self._study = optuna.create_study(
            storage=self._storage,
            directions=directions_of(brief.maximize),
            sampler=self._sampler(seed),
        )
        self._random = optuna.samplers.RandomSampler(seed)
        self._grid = iter(brief.space.grid()) if brief.settings.sampler == "grid" else None
        for frozen, trial in earlier:
            self._take(self._add(frozen.params, frozen.system_attrs), trial.params)
            self.tell(trial)

    def price(self, cost: Cost) -> float:
        """The cost that the sampler and halving know: the last objective, or else the FLOPs."""
        return max(cost.params, 1) if self._by_params else cost.gflops

    @property
    def cost_is_objective(self) -> bool:
        return self._brief.objectives[-1] in KNOWN_COSTS

    @property
    def beliefs(self) -> Mapping[int, Belief] | None:
        """By trial_id: our sampler's numbers are the same, as none of its proposals is refused."""
        sampler = self._study.sampler
        return sampler.beliefs if isinstance(sampler, ParetoSampler) else None

    def next(self, seconds_left: float = math.inf) -> Proposal | None:
        """A workable candidate that has not been tried, or None if there is none."""
        sampler = self._study.sampler
        chosen: Params | None
        if self._grid is not None:
            chosen = next(filter(self._is_new, self._grid), None)
        elif not self._distributions:
            chosen = {} if self._is_new({}) else None
        elif isinstance(sampler, ParetoSampler):
            chosen = sampler.propose(self._study, seconds_left)
        else:
            for _ in range(STOCK_ATTEMPTS):
                asked = self._study.ask(self._distributions)
                if self._is_new(asked.params):
                    return self._proposal(asked.number)
                self._study.tell(asked, state=TrialState.PRUNED)
            chosen = self._at_random(self._storage.get_trial(asked.number))
        return None if chosen is None else self._proposal(self._add(chosen, {}))

    def tell(self, trial: Trial) -> None:
        number, progress = self._numbers[trial.trial_id], trial.progress
        self._storage.set_trial_user_attr(number, "progress", vars(progress) | {"curve": []})
        if trial.status != "running":
            values = progress.rungs[-1]["values"] if trial.status == "completed" else None
            self._study.tell(number, values, STATES[trial.status])

    def _sampler(self, stock_seed: int) -> BaseSampler:
        settings = self._brief.settings
        if settings.sampler in STOCK_SAMPLERS:
            return STOCK_SAMPLERS[settings.sampler](seed=stock_seed)
        return ParetoSampler(
            self._price_of,
            settings.seed,
            space=self._distributions,
            active=self._space.active,
            allowed=self._is_workable,
            features=self._features,
            cost_keys=[FAMILY, *ARCHITECTURE_KEYS],
            rough_cost=None if self._by_params else self._rough_gflops,
            passes=self._passes,
            max_cost=None if self._by_params else settings.max_gflops,
            cost_is_objective=self.cost_is_objective,
            prior=self._prior(),
        )

    def _prior(self) -> Prior | None:
        brief = self._brief
        if not brief.settings.warm_start:
            return paper_prior(brief.maximize) if brief.settings.prior else None
        rows = completed(load_run(brief.settings.warm_start).trials).to_pylist()
        if len(rows) < 2:
            raise UserError(
                f"--warm-start {brief.settings.warm_start} has under two completed trials."
            )
        return run_prior(
            (
                (
                    {key: row[key] for key in READERS},
                    {name: row.get(f"val_{name}", row.get(name)) for name in brief.objectives},
                )
                for row in rows
            ),
            brief.objectives,
        )

    def _is_workable(self, chosen: Params) -> bool:
        if self._space.why_not(chosen, self._brief.settings.least_workers):
            return False
        lacking = self._brief.unavailable
        return not lacking or self._space.complete(chosen).get("backbone") not in lacking

    def _features(self, chosen: Params) -> dict[str, Any]:
        """What candidates share across families, and with the prior's rows, which come here too."""
        features = {}
        if FAMILY in chosen:
            chosen = features = architecture_of(self._space.complete(chosen)).as_written()
        if chosen.get("scale"):  # As the square of the same area.
            shape = resized_shape(self._brief.task.photo_shape, float(chosen["scale"]))
            features["resolution"] = math.sqrt(math.prod(shape))
        if chosen.get("backbone", NO_BACKBONE) != NO_BACKBONE:
            backbone = backbone_row(chosen["backbone"])
            features |= {"backbone_family": backbone.family, "size": backbone.params_m or None}
        return features

    def _rough_gflops(self, chosen: Params) -> float:
        architecture = architecture_of(self._space.complete(chosen))
        return rough_gflops(architecture, self._brief.task.photo_shape)

    def _passes(self, chosen: Params) -> float:
        """The pixels that a trial trains on, in the photos that its price is for."""
        candidate, task = candidate_of(self._space.complete(chosen)), self._brief.task
        pixels = task.total_steps(candidate) * candidate.batch_size * candidate.side**2
        priced = resized_shape(task.photo_shape, candidate.size)
        return max(pixels / (1 if self._by_params else math.prod(priced)), 1)

    def _cost_of(self, chosen: Params) -> Cost | None:
        architecture = architecture_of(self._space.complete(chosen))
        if architecture in self._refused:
            return None
        try:
            return self._count(architecture)
        except UserError as error:
            print(f"Left out {architecture}: {error}")  # To the log.
            self._refused.add(architecture)
            return None

    def _fits(self, cost: Cost) -> bool:
        return cost.gflops <= (self._brief.settings.max_gflops or math.inf)

    def _price_of(self, chosen: Params) -> float | None:
        cost = self._cost_of(chosen)
        # Where it can, the sampler applies the limit itself, and so learns from what exceeds it.
        if cost is None or (self._by_params and not self._fits(cost)):
            return None
        return self.price(cost)

    def _is_new(self, chosen: Params) -> bool:
        if frozenset(self._space.complete(chosen).items()) in self._tried:
            return False
        return self._is_workable(chosen) and bool(
            (cost := self._cost_of(chosen)) and self._fits(cost)
        )

    def _at_random(self, asked: FrozenTrial) -> Params | None:
        for _ in range(RANDOM_ATTEMPTS):
            chosen = {
                key: self._random.sample_independent(self._study, asked, key, distribution)
                for key, distribution in self._distributions.items()
            }
            if self._is_new(chosen):
                return chosen
        return None

    def _add(self, chosen: Params, system_attrs: dict[str, Any]) -> int:
        keys = [key for key in self._distributions if key in chosen]
        template = optuna.trial.create_trial(
            state=TrialState.RUNNING,
            params={key: chosen[key] for key in keys},
            distributions={key: self._distributions[key] for key in keys},
            system_attrs=system_attrs,
        )
        study_id = self._storage.get_study_id_from_name(self._study.study_name)
        return self._storage.create_new_trial(study_id, template)

    def _proposal(self, number: int) -> Proposal:
        asked = self._storage.get_trial(number)
        params = self._space.complete(asked.params)
        self._take(number, params)
        return Proposal(asked, params, self._count(architecture_of(params)))

    def _take(self, number: int, params: Params) -> None:
        self._numbers.append(number)
        self._tried.add(frozenset(params.items()))


def distributions_of(space: Space) -> dict[str, BaseDistribution]:
    """Optuna's form of the keys that vary."""
    distributions: dict[str, BaseDistribution] = {}
    for key in space.varying:
        entry = space.keys[key]
        if not isinstance(entry, Range):
            distributions[key] = CategoricalDistribution(entry)
        elif isinstance(entry.low, int):
            distributions[key] = IntDistribution(entry.low, int(entry.high), entry.log)
        else:
            distributions[key] = FloatDistribution(entry.low, entry.high, entry.log)
    return distributions
