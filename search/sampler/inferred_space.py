"""A define-by-run space, as far as a study's trials have shown it."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field

from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from search.sampler.candidates import contains
from search.sampler.encoding import Params

MOST_TRIALS = 256  # Conditions are inferred from this many.

Conditions = dict[str, tuple[str, frozenset]]


@dataclass
class InferredSpace:
    space: dict[str, BaseDistribution] = field(default_factory=dict)
    conditions: Conditions = field(default_factory=dict)
    _varying: set[str] = field(default_factory=set)
    # For each key and the keys asked before it: their values, and the range that followed.
    _ranges: dict[str, dict[tuple, dict[tuple, BaseDistribution]]] = field(default_factory=dict)
    _whole: list[Params] = field(default_factory=list)

    def meet(self, key: str, distribution: BaseDistribution) -> None:
        """Add a key, or widen its range."""
        old = self.space.setdefault(key, distribution)
        if old != distribution and isinstance(old, FloatDistribution | IntDistribution):
            assert isinstance(distribution, FloatDistribution | IntDistribution)
            self._varying.add(key)
            low, high = min(old.low, distribution.low), max(old.high, distribution.high)
            self.space[key] = type(old)(low, high, log=old.log, step=old.step)  # type: ignore[arg-type]

    def learn(self, trial: FrozenTrial) -> None:
        keys, values = tuple(trial.params), tuple(trial.params.values())
        for index, key in enumerate(keys):
            self.meet(key, trial.distributions[key])
            after = self._ranges.setdefault(key, {}).setdefault(keys[:index], {})
            after[values[:index]] = trial.distributions[key]
        # A trial that failed or was pruned may not have reached its last key.
        if trial.state == TrialState.COMPLETE and len(self._whole) < MOST_TRIALS:
            self._whole.append(trial.params)
            self.conditions = _conditions_in(self._whole)

    def reachable(self, params: Params) -> bool:
        """False if the same earlier values have led to a range that lacks one of these."""
        for key in self._varying & params.keys():
            for earlier, ranges in self._ranges.get(key, {}).items():
                own = ranges.get(tuple(params.get(name, ...) for name in earlier))
                if own is not None and not contains(own, params[key]):
                    return False
        return True


def switch_off(conditions: Mapping[str, tuple[str, frozenset]], params: dict) -> Params:
    for key, (parent, values) in conditions.items():
        if params.get(parent, ...) in values:
            params.pop(key, None)
    return params


def _conditions_in(trials: list[Params]) -> Conditions:
    """For each key that some trials lack: an earlier key, and its values that switch it off."""
    conditions = {}
    for key in dict.fromkeys(key for params in trials for key in params):
        having = [params for params in trials if key in params]
        lacking = [params for params in trials if key not in params]
        parents = []
        for parent in itertools.takewhile(key.__ne__, having[0]) if lacking else ():
            on, off = ({params.get(parent, ...) for params in side} for side in (having, lacking))
            if not on & off:
                parents.append((len(on | off), parent, frozenset(off)))
        if parents:
            conditions[key] = min(parents)[1:]
    return conditions
