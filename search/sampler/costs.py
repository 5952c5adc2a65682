"""The known cost of configurations: counted when that is instant, else estimated until needed."""

import math
from collections.abc import Callable, Collection, Hashable, Sequence

import numpy as np
from scipy.special import ndtr

from search.pareto.fronts import log_of
from search.sampler.encoding import Encoding, Params
from search.sampler.gp import FixedKernelProcess

MOST_POINTS = 300  # The latest counts, from which costs are estimated. The time grows as its cube.


class Costs:
    """With `keys`, the cost is slow and depends on these alone; without, it is instant."""

    def __init__(
        self,
        cost: Callable[[dict], float | None],
        keys: Collection[str] | None,
        limit: float | None,
        describe: Callable[[Params], Params],
        partial: bool,
        rough: Callable[[Params], float] | None = None,
    ) -> None:
        self.lazy, self._rough = keys is not None, rough
        self.exact, self._keys, self._describe, self._partial = cost, keys, describe, partial
        self._limit = math.inf if limit is None else log_of(limit)
        self._counted: dict[Hashable, float | None] = {}
        self._examples: list[tuple[Params, float]] = []

    def count(self, params: Params) -> float | None:
        """The exact log cost; None if forbidden; NaN if it needs a key that is not yet known."""
        identity = self._identity(params)
        if identity not in self._counted:
            try:
                cost = self.exact(dict(params))
            except Exception:  # Whatever the caller's function does about a key that it lacks.
                if not self._partial:
                    raise
                cost = math.nan
            value = None if cost is None else math.nan if math.isnan(cost) else log_of(cost)
            self._counted[identity] = value
            if value is not None and math.isfinite(value):
                self._examples.append((params, value))
        return self._counted[identity]

    def is_counted(self, params: Params) -> bool:
        return self._identity(params) in self._counted

    def permits(self, params: Params) -> bool:
        value = self.count(params)
        return value is not None and value != math.inf and not value > self._limit

    def may_permit(self, params: Params) -> bool:
        """`permits`, or True where that would take a slow count."""
        return (self.lazy and not self.is_counted(params)) or self.permits(params)

    def estimate(self, pool: Sequence[Params]) -> tuple[np.ndarray, np.ndarray]:
        """Each log cost, exact where counted, and the chance that it is within the limit."""
        values = np.array([self._counted.get(self._identity(p)) for p in pool], dtype=float)
        chance, unknown = np.ones(len(pool)), np.flatnonzero(np.isnan(values))
        if len(unknown):
            examples = self._examples[-MOST_POINTS:]
            rows = [params for params, _ in examples] + [pool[index] for index in unknown.tolist()]
            described = list(map(self._row, rows))
            seen, asked = described[: len(examples)], described[len(examples) :]
            encoding = Encoding(seen + asked, seen)
            x, wanted = encoding(seen), encoding(asked)
            if self._rough:
                guesses, centre = np.log(list(map(self._rough, rows))), 0.0
            else:  # Until counts say otherwise, a larger number means a larger network.
                guesses, centre = 0.7 * encoding.trend(np.vstack([x, wanted])), min(self._limit, 0)
            residual = np.array([value for _, value in examples]) - guesses[: len(x)]
            centre = residual.mean() if examples else centre
            mean, sd = FixedKernelProcess(encoding, x, residual - centre, 0.003).predict(wanted)
            values[unknown] = centre + mean + guesses[len(x) :]
            chance[unknown] = ndtr((self._limit - values[unknown]) / sd)
        return np.minimum(values, self._limit), chance

    def forget(self, most: int) -> None:
        """Drop instant counts once there are too many: continuous keys never repeat."""
        if not self.lazy and len(self._counted) > most:
            self._counted.clear()
            del self._examples[:-MOST_POINTS]

    def _identity(self, params: Params) -> Hashable:
        if self._keys is None:
            return frozenset(params.items())
        return tuple(params.get(key, ...) for key in self._keys)

    def _row(self, params: Params) -> Params:
        keys = params if self._keys is None else self._keys
        return {k: v for k, v in self._describe(params).items() if k in keys or k not in params}
