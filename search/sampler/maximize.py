"""Maximising the acquisition by random and local search, with few slow counts of a cost."""

from collections.abc import Sequence

import numpy as np

from search.sampler.acquisition import Acquisition
from search.sampler.candidates import CandidateSet, TriedConfigs
from search.sampler.costs import Costs
from search.sampler.encoding import Params

# Random configurations, and neighbours of so many of the best in each round. More come nearer the
# maximum, and make a suggestion slower.
POOL, CHILDREN, PARENTS, LOCAL_SEARCH_ROUNDS = 400, 200, 8, 3
SHORTLIST, MOST_COUNTS = 64, 2  # Scored again after a count, and counts, each up to a second.
MOST_REFUSALS = 40  # In a row, likeliest first. Then nothing is taken to fit the limit.

Ranked = list[tuple[float, Params]]  # Configurations with their utility, the highest first.


def maximize_acquisition(
    acquisition: Acquisition,
    pool: list[Params],
    rounds: int,
    candidates: CandidateSet,
    costs: Costs,
    tried: TriedConfigs,
    rng: np.random.Generator,
    seconds_left: float,
) -> tuple[Params | None, Ranked]:
    """The best of `pool` and of so many rounds of its leaders' neighbours; and `pool`, ranked."""

    def utility(some: Sequence[Params]) -> np.ndarray:
        log_costs, chance = costs.estimate(some)
        return acquisition(some, log_costs, seconds_left) + np.log(chance + 1e-300)

    scores = utility(pool)
    ranked = [(scores[index], pool[index]) for index in np.argsort(-scores).tolist()]
    for _ in range(rounds):
        parents = [pool[index] for index in np.argsort(-scores)[:PARENTS]]
        scored = {frozenset(params.items()) for params in pool}
        children = candidates.near(parents, CHILDREN, tried, rng)
        if children := [child for child in children if frozenset(child.items()) not in scored]:
            pool, scores = pool + children, np.append(scores, utility(children))

    counts = refusals = 0
    while refusals < MOST_REFUSALS:
        pool = [pool[index] for index in np.argsort(-scores, kind="stable")]
        counted = [params for params in pool if costs.is_counted(params)]
        if costs.is_counted(pool[0]) or (counted and counts >= MOST_COUNTS):
            return counted[0], ranked
        counts += 1
        if costs.permits(pool[0]):
            pool = pool[:SHORTLIST]
        else:
            # A forbidden combination says nothing of the others; a cost over the limit does.
            refusals += costs.count(pool[0]) is not None
            pool = candidates.again(pool, tried) or candidates.sample(POOL, tried, rng)
            if not pool:
                return None, ranked
        scores = utility(pool)
    return next((params for params in pool if costs.is_counted(params)), None), ranked
