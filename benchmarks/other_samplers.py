"""Multi-objective methods of other libraries, on a table.

They want other versions than segfront does, so install botorch and syne-tune in an environment of
their own, and neural-pipeline-search in another.
"""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from functools import partial

import numpy as np

from benchmarks.table import Row, Table, Work, whole
from search.pareto.fronts import MARGIN

RANDOM_START = 5  # As in Ax.
CHUNK = 256  # Candidates that are scored at once.
FAILED = 1.0  # The loss of what is missing or failed: a whole range worse than any finished row.


def by_botorch(table: Table, seed: int, trials: int, per_cost: bool = False) -> Work:
    """qLogNEHVI over every untried row. Like ours, it knows the cost, and models quality alone.

    `per_cost` divides the improvement by the cost, and starts among the cheapest tenth.
    """
    import torch
    from botorch.acquisition.multi_objective import logei, objective
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.manual_seed(seed)
    rows = list(table.rows.values())
    scaled, log_costs = torch.tensor(table.scaled(rows)), np.log([row.cost for row in rows])
    inputs = torch.cat([torch.tensor(_one_hot(table)), scaled[:, -1:]], dim=1)
    with_cost = objective.GenericMCMultiOutputObjective(
        lambda y, X: torch.cat([y, X[..., -1:].expand(*y.shape[:-1], 1)], dim=-1)
    )
    untried, trained = np.random.default_rng(seed).permutation(len(rows)).tolist(), []
    if per_cost:
        untried.sort(key=(log_costs > np.quantile(log_costs, 0.1)).__getitem__)
    for _ in range(min(trials, len(rows))):
        best = 0
        if len(trained) >= RANDOM_START:
            model = SingleTaskGP(inputs[trained], scaled[trained, :-1])
            fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
            reference = [-MARGIN] * scaled.shape[1]  # The judged one, which a user must guess.
            log_gain = logei.qLogNoisyExpectedHypervolumeImprovement(
                model, reference, inputs[trained], objective=with_cost, prune_baseline=True
            )
            with torch.no_grad():
                gains = torch.cat([log_gain(part) for part in inputs[untried, None].split(CHUNK)])
            best = np.argmax(gains.numpy() - per_cost * log_costs[untried])
        index = untried.pop(best)
        trained += [] if rows[index].failed else [index]
        yield whole(rows[index])


def by_syne_tune(table: Table, seed: int, trials: int) -> Work:
    """Multi-objective ASHA, on a table of learning curves."""
    from syne_tune.backend.trial_status import Trial
    from syne_tune.config_space import choice
    from syne_tune.optimizer.scheduler import SchedulerDecision
    from syne_tune.optimizer.schedulers.multiobjective.moasha import MOASHA
    from syne_tune.optimizer.schedulers.multiobjective.multiobjective_priority import (
        NonDominatedPriority,
    )

    def ranks(losses: np.ndarray) -> np.ndarray:
        """In 0.16 the default gives the trials in order, where MOASHA reads each one's rank."""
        return np.argsort(NonDominatedPriority()(losses))

    np.random.seed(seed)  # It draws from the global generator.
    names = [f"loss{n}" for n in range(len(table.maximize) + 1)]
    space = {key: choice(values) for key, values in table.choices.items()}
    scheduler = MOASHA(
        space, names, time_attr="epoch", multiobjective_priority=ranks, max_t=table.epochs
    )
    curves = Curves(table)
    for number in range(trials):
        trial = Trial(number, scheduler.suggest().config, datetime.now())
        if (row := table.find(trial.config)) is None:
            continue
        scheduler.on_trial_add(trial)
        for epoch in range(1, len(row.epochs) + 1):
            yield curves.train(row, epoch)
            result = dict(zip(names, curves.losses(row, epoch), strict=True), epoch=epoch)
            if scheduler.on_trial_result(trial, result) == SchedulerDecision.STOP:
                break


def by_neps(table: Table, seed: int, trials: int) -> Work:
    """PriMO with its defaults, on a table of learning curves. Like ours, it gets no prior."""
    import neps
    import torch

    np.random.seed(seed)
    torch.manual_seed(seed)
    space = {key: neps.HPOCategorical(values) for key, values in table.choices.items()}
    space["epoch"] = neps.HPOInteger(1, table.epochs, is_fidelity=True)
    optimizer = neps.AskAndTell(neps.algorithms.primo(neps.SearchSpace(space), prior_centers={}))
    curves = Curves(table)
    for _ in range(trials):
        trial = optimizer.ask()
        row, epoch = table.find(trial.config), trial.config["epoch"]
        if row is not None:
            yield curves.train(row, epoch)
        optimizer.tell(trial, {"objective_to_minimize": curves.losses(row, epoch)})


class Curves:
    """Each epoch of a row is paid for once, however often a method asks for it."""

    def __init__(self, table: Table) -> None:
        self._table, self._paid = table, defaultdict(float)

    def train(self, row: Row, epoch: int) -> tuple[float, Row | None]:
        seconds = max(row.epochs[:epoch][-1].seconds - self._paid[id(row)], 0)
        self._paid[id(row)] += seconds
        return seconds, whole(row)[1] if seconds and epoch >= len(row.epochs) else None

    def losses(self, row: Row | None, epoch: int) -> list[float]:
        if row is None or epoch > len(row.epochs):
            return [FAILED] * (len(self._table.maximize) + 1)
        (scaled,) = self._table.scaled([Row(row.cost, row.epochs[:epoch])])
        return np.nan_to_num(-scaled, nan=FAILED).tolist()


def _one_hot(table: Table) -> np.ndarray:
    columns = zip(zip(*table.rows, strict=True), table.choices.values(), strict=True)
    return np.hstack([np.equal.outer(column, values) for column, values in columns]).astype(float)


OTHERS: dict[str, Callable[[Table, int, int], Work]] = {
    "qlognehvi": by_botorch,
    "qlog-cost": partial(by_botorch, per_cost=True),
    "moasha": by_syne_tune,
    "primo": by_neps,
}
