"""A run's space and data, as the scheduler and the sampler see them."""

import logging
import math
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.samplers import BaseSampler

from search.config.run_config import RunConfig
from search.driver.latency_limit import LatencyLimit
from search.pareto.noise import noise_of
from search.results.columns import completed
from search.results.folder import load_run
from search.sampler.history import TOTAL_STEPS
from search.sampler.pareto import ParetoSampler
from search.sampler.prior import Prior, paper_prior, run_prior
from search.scheduling.halving import rung_epochs
from search.scheduling.lineage import Lineage
from search.scheduling.proposer import Proposer
from search.scheduling.steering import Steering
from search.scheduling.trials import Trial
from spaces.candidate import ARCHITECTURE_KEYS, NO_BACKBONE, Architecture, resized_shape
from spaces.catalog.backbones import backbone_row
from spaces.catalog.metrics import SHARES
from spaces.catalog.rough_cost import rough_gflops
from spaces.errors import UserError
from spaces.keys import READERS, Params, architecture_of, candidate_of
from spaces.settings import KNOWN_COSTS
from spaces.space import FAMILY, Range, Space
from trainables.models.cost.flops import Cost, count

logger = logging.getLogger(__name__)

STOCK_SAMPLERS = {
    "tpe": optuna.samplers.TPESampler,
    "nsga2": optuna.samplers.NSGAIISampler,
    "gp": optuna.samplers.GPSampler,
    "random": optuna.samplers.RandomSampler,
}


class SegmentationProblem:
    """The product's `Problem`."""

    def __init__(self, config: RunConfig) -> None:
        self._config, self._space = config, config.space
        self.objectives, self.maximize = config.objectives, config.maximize
        self.cost_is_objective = config.objectives[-1] in KNOWN_COSTS
        self.is_open_ended = config.space.is_open_ended
        self.head_start = config.start.steps if config.start else None
        self.distributions = distributions_of(config.space)
        self._count = cache(partial(count, photo=config.task.photo_shape))
        self._refused: set[Architecture] = set()
        self._by_params = config.objectives[-1] == "params"
        most_ms = config.settings.max_latency_ms
        self._limit = LatencyLimit(most_ms, config.task.photo_shape) if most_ms else None

    def complete(self, chosen: Params) -> dict[str, Any]:
        return self._space.complete(chosen)

    def cost(self, chosen: Params) -> Cost | None:
        cost = self._cost_of(chosen) if self._is_workable(chosen) else None
        return cost if cost and self._fits(cost) else None

    def latency_ms(self, params: Params) -> float | None:
        return self._limit.latency_ms(architecture_of(params)) if self._limit else None

    def price(self, cost: Cost) -> float:
        return max(cost.params, 1) if self._by_params else cost.gflops

    def rungs(self, params: Params) -> tuple[int, ...]:
        candidate = candidate_of(params)
        if not self._config.settings.halves:
            return (candidate.epochs,)
        return rung_epochs(candidate.epochs, self._config.task.steps_per_epoch(candidate))

    def noise(self, completed: Sequence[Trial]) -> np.ndarray | None:
        if self._config.settings.sampler != "pareto":  # The stock samplers stay as they come.
            return None
        metrics = self._config.task.metrics
        images = sum(len(fold.val) for fold in self._config.task.folds)
        flat = [trial.final.image_scores["val"].ravel() for trial in completed if trial.final]
        scores = np.reshape(flat, (len(flat), images, len(metrics)))
        return np.array(
            [
                noise_of(scores[..., metrics.index(name)], name in SHARES) if name in metrics else 0
                for name in self.objectives
            ]
        )

    def sampler(
        self, earlier_trials: int, steering: Steering, proposer: Proposer
    ) -> BaseSampler | Iterator[Params]:
        settings = self._config.settings
        if settings.sampler == "grid":
            return iter(self._space.grid())
        if settings.sampler in STOCK_SAMPLERS:  # A resumed search must draw anew.
            return STOCK_SAMPLERS[settings.sampler](seed=(settings.seed + earlier_trials) % 2**32)
        return ParetoSampler(
            self._price_of,
            settings.seed,
            space=self.distributions,
            active=self._space.active,
            allowed=self._is_workable,
            features=self._features,
            cost_keys=[FAMILY, *ARCHITECTURE_KEYS],
            rough_cost=None if self._by_params else self._rough_gflops,
            passes=partial(self._passes, proposer.lineage),
            max_cost=None if self._by_params else settings.max_gflops,
            cost_is_objective=self.cost_is_objective,
            prior=self._prior(steering),
            extend=proposer.extended if self.is_open_ended else None,
        )

    def _prior(self, steering: Steering) -> Prior | None:
        config = self._config
        if not config.settings.warm_start:
            return paper_prior(steering.chosen(config.maximize)) if config.settings.prior else None
        rows = completed(load_run(config.settings.warm_start).trials).to_pylist()
        if len(rows) < 2:
            raise UserError(
                f"--warm-start {config.settings.warm_start} has under two completed trials."
            )
        return run_prior(
            (
                (
                    {key: row[key] for key in READERS},
                    {name: row.get(f"val_{name}", row.get(name)) for name in config.objectives},
                )
                for row in rows
            ),
            steering.chosen(config.objectives),
        )

    def _is_workable(self, chosen: Params) -> bool:
        if self._space.why_not(chosen, self._config.settings.least_workers):
            return False
        if self._limit and not self._limit.may_fit(architecture_of(self._space.complete(chosen))):
            return False
        lacking = self._config.unavailable
        return not lacking or self._space.complete(chosen).get("backbone") not in lacking

    def _features(self, chosen: Params) -> dict[str, Any]:
        """What candidates share across families, and with the prior's rows, which come here too."""
        features = {}
        if FAMILY in chosen:
            chosen = features = architecture_of(self._space.complete(chosen)).as_written()
        if chosen.get("scale"):  # As the square of the same area.
            shape = resized_shape(self._config.task.photo_shape, float(chosen["scale"]))
            features["resolution"] = math.sqrt(math.prod(shape))
        if chosen.get("backbone", NO_BACKBONE) != NO_BACKBONE:
            backbone = backbone_row(chosen["backbone"])
            features |= {"backbone_family": backbone.family, "size": backbone.params_m or None}
        return features

    def _rough_gflops(self, chosen: Params) -> float:
        architecture = architecture_of(self._space.complete(chosen))
        return rough_gflops(architecture, self._config.task.photo_shape)

    def _passes(self, lineage: Lineage, chosen: Params) -> float:
        """The pixels that a trial trains on, in the photos that its price is for."""
        params, task = self._space.complete(chosen), self._config.task
        if TOTAL_STEPS in chosen:
            params["steps"] = lineage.own_steps(params, chosen[TOTAL_STEPS])
        candidate = candidate_of(params)
        pixels = task.total_steps(candidate) * candidate.batch_size * candidate.side**2
        priced = resized_shape(task.photo_shape, candidate.size)
        return max(pixels / (1 if self._by_params else math.prod(priced)), 1)

    def _cost_of(self, chosen: Params) -> Cost | None:
        architecture = architecture_of(self._space.complete(chosen))
        if architecture in self._refused:
            return None
        try:
            cost = self._count(architecture)
            is_slow = self._limit and self._fits(cost) and not self._limit.fits(architecture)
            return None if is_slow else cost
        except UserError as error:
            logger.debug(f"Left out {architecture}: {error}")
            self._refused.add(architecture)
            return None

    def _fits(self, cost: Cost) -> bool:
        return cost.gflops <= (self._config.settings.max_gflops or math.inf)

    def _price_of(self, chosen: Params) -> float | None:
        cost = self._cost_of(chosen)
        # Where it can, the sampler applies the limit itself, and so learns from what exceeds it.
        if cost is None or (self._by_params and not self._fits(cost)):
            return None
        return self.price(cost)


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
