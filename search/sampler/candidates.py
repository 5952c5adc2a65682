"""The configurations that have not been tried, in a space that may only show itself by use."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from search.sampler.encoding import Params

MOST_LISTED = 70_000  # A space up to this size is listed, so its end is known exactly.
MOST_DRAWS = 40  # In a larger one, give up after this many draws for each option wanted.


def choices_of(distribution: BaseDistribution) -> Sequence[Any] | None:
    """Every value, unless there are too many."""
    if isinstance(distribution, CategoricalDistribution):
        return distribution.choices
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    low, high, step = distribution.low, distribution.high, distribution.step
    if low == high:
        return [low]
    if step is None or (high - low) / step > MOST_LISTED:
        return None
    return [min(low + step * index, high) for index in range(round((high - low) / step) + 1)]


def draw(distribution: BaseDistribution, count: int, rng: np.random.Generator) -> list[Any]:
    if isinstance(distribution, CategoricalDistribution):
        return [
            distribution.choices[i] for i in rng.integers(len(distribution.choices), size=count)
        ]
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    low, high, step = distribution.low, distribution.high, distribution.step
    ends = np.array([low, high]) + np.array([-0.5, 0.5]) * (step or 0)
    unit = rng.random(count)
    values = (
        ends[0] * (ends[1] / ends[0]) ** unit if distribution.log else ends[0] + np.ptp(ends) * unit
    )
    if step:
        values = low + step * np.round((values - low) / step)
    return np.clip(values, low, high).astype(type(low)).tolist()


def contains(distribution: BaseDistribution, value: Any) -> bool:
    if isinstance(distribution, CategoricalDistribution):
        return value in distribution.choices
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    steps = (value - distribution.low) / distribution.step if distribution.step else 0
    return distribution.low <= value <= distribution.high and abs(steps - round(steps)) < 1e-8


class TriedConfigs:
    """The configurations of a study's trials.

    An objective that asked for some keys would ask for the same again, given the same answers.
    So a configuration is a repeat as soon as it holds all of a trial's parameters.
    """

    def __init__(self, trials: Iterable[Params] = ()) -> None:
        self._by_keys: dict[tuple[str, ...], set[tuple]] = {}
        for params in filter(None, trials):
            self._by_keys.setdefault(tuple(params), set()).add(tuple(params.values()))

    def __contains__(self, params: Params) -> bool:
        return any(
            tuple([params.get(key, ...) for key in keys]) in values
            for keys, values in self._by_keys.items()
        )


class CandidateSet:
    """Draws distinct configurations of a space that `accept` passes and that are untried.

    `extend` may add keys that change with time, or return None for "not now".
    """

    def __init__(
        self,
        space: Mapping[str, BaseDistribution],
        active: Callable[[dict], Params],
        accept: Callable[[Params], bool],
        extend: Callable[[Params], Params | None] | None = None,
    ) -> None:
        self._extend = extend
        self._first_listed: dict[frozenset, int] = {}
        self.space, self._active, self._accept = space, active, accept
        axes = [choices_of(distribution) for distribution in space.values()]
        self.size = math.prod(math.inf if axis is None else float(len(axis)) for axis in axes)
        self.ranges = {
            key: own
            for key, own in space.items()
            if isinstance(own, FloatDistribution) and own.step is None and not own.single()
        }
        self._listed: list[tuple] | None = None
        if self.size <= MOST_LISTED:
            self._listed = list(itertools.product(*filter(None, axes)))
        self._spent = np.zeros(len(self._listed or ()), dtype=bool)

    def sample(self, count: int, tried: TriedConfigs, rng: np.random.Generator) -> list[Params]:
        """Fewer than `count` only if there are no more."""
        if self._listed is not None:
            return _distinct(self._walk(self._listed, tried, rng), count)
        drawn = (raw for _ in range(MOST_DRAWS) for raw in self._draw(max(count, 64), rng))
        return _distinct((self._checked(raw, tried) for raw in drawn), count)

    def near(
        self, parents: Sequence[Params], count: int, tried: TriedConfigs, rng: np.random.Generator
    ) -> list[Params]:
        """Up to `count` configurations that differ from a parent in a key or two."""
        keys = [key for key, distribution in self.space.items() if not distribution.single()]
        if not parents or not keys:
            return []
        children = []
        changes = rng.integers(len(keys), size=(count, 2)).tolist()
        for index, (fresh, changed) in enumerate(zip(self._draw(count, rng), changes, strict=True)):
            parent = parents[index % len(parents)]
            child = {key: parent.get(key, value) for key, value in fresh.items()}
            for key in (keys[i] for i in changed[: 1 + index // len(parents) % 2]):
                if key in self.ranges:
                    child[key] = _towards(
                        self.space[key], child[key], fresh[key], rng.random() ** 2
                    )
                else:
                    child[key] = fresh[key]
            children.append(self._checked(child, tried))
        return _distinct(children, count)

    def again(self, earlier: Sequence[Params], tried: TriedConfigs) -> list[Params]:
        """Those of the `earlier` configurations that are untried, or that `extend` makes new."""
        own = ({key: params[key] for key in params if key in self.space} for params in earlier)
        return _distinct((self._checked(params, tried) for params in own), len(earlier))

    def holds(self, params: Params) -> bool:
        return all(contains(self.space[k], v) for k, v in params.items() if k in self.space)

    def _walk(
        self, listed: list[tuple], tried: TriedConfigs, rng: np.random.Generator
    ) -> Iterator[Params | None]:
        for index in rng.permutation(np.flatnonzero(~self._spent)).tolist():
            own = self._active(dict(zip(self.space, listed[index], strict=True)))
            accepted = (self._extend or own not in tried) and self._accept(own)
            params = self._untried(own, tried) if accepted else None
            if self._extend and accepted:  # It can come again, but once in the list is enough.
                first = self._first_listed.setdefault(frozenset(own.items()), index)
                self._spent[index] = first != index
            else:
                self._spent[index] = params is None
            yield params

    def _draw(self, count: int, rng: np.random.Generator) -> list[dict]:
        columns = [draw(distribution, count, rng) for distribution in self.space.values()]
        return [dict(zip(self.space, row, strict=True)) for row in zip(*columns, strict=True)]

    def _checked(self, raw: dict, tried: TriedConfigs) -> Params | None:
        params = self._active(raw)
        untried = self._untried(params, tried)
        return untried if untried is not None and self._accept(params) else None

    def _untried(self, params: Params, tried: TriedConfigs) -> Params | None:
        extended = self._extend(params) if self._extend else params
        return None if extended is None or extended in tried else extended


def _towards(distribution: Any, start: float, end: float, share: float) -> float:
    value = start * (end / start) ** share if distribution.log else start + share * (end - start)
    return min(max(value, distribution.low), distribution.high)


def _distinct(configurations: Iterable[Params | None], most: int) -> list[Params]:
    found = {}
    for params in configurations:
        if params is not None:
            found[frozenset(params.items())] = params
            if len(found) == most:
                break
    return list(found.values())
