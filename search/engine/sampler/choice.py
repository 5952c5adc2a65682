"""Finding the worthiest configuration, with few scores and fewer slow counts."""

from collections.abc import Sequence

import numpy as np

from search.engine.sampler.acquisition import Acquisition
from search.engine.sampler.costs import Costs
from search.engine.sampler.encoding import Params
from search.engine.sampler.options import Options, Tried

POOL, CHILDREN, PARENTS, CLIMBS = 400, 200, 8, 3
SHORTLIST, MOST_COUNTS = 64, 2
MOST_REFUSALS = 40  # In a row, likeliest first. Then nothing is taken to fit the limit.


def choose(
    acquisition: Acquisition,
    pool: list[Params],
    climbs: int,
    options: Options,
    costs: Costs,
    tried: Tried,
    rng: np.random.Generator,
    seconds_left: float,
) -> Params | None:
    """The best of `pool` and of so many rounds of its best members' neighbours."""

    def worth(some: Sequence[Params]) -> np.ndarray:
        log_costs, chance = costs.estimate(some)
        return acquisition(some, log_costs, seconds_left) + np.log(chance + 1e-300)

    scores = worth(pool)
    for _ in range(climbs):
        parents = [pool[index] for index in np.argsort(-scores)[:PARENTS]]
        scored = {frozenset(params.items()) for params in pool}
        children = options.near(parents, CHILDREN, tried, rng)
        if children := [child for child in children if frozenset(child.items()) not in scored]:
            pool, scores = pool + children, np.append(scores, worth(children))

    counts = refusals = 0
    while refusals < MOST_REFUSALS:
        pool = [pool[index] for index in np.argsort(-scores, kind="stable")]
        counted = [params for params in pool if costs.is_counted(params)]
        if costs.is_counted(pool[0]) or (counted and counts >= MOST_COUNTS):
            return counted[0]
        counts += 1
        if costs.permits(pool[0]):
            pool = pool[:SHORTLIST]
        else:
            # A forbidden combination says nothing of the others; a cost over the limit does.
            refusals += costs.count(pool[0]) is not None
            pool = [params for params in pool if costs.may_permit(params)]
            pool = pool or options.sample(POOL, tried, rng)
            if not pool:
                return None
        scores = worth(pool)
    return next((params for params in pool if costs.is_counted(params)), None)
