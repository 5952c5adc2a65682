"""Replay the sampler, halving and Optuna's samplers on a table: python -m benchmarks.replay -h

Every sampler gets the keys as categorical choices and nothing else; ours also gets the cost, and
no prior. Optuna's see the cost on the log scale on which they are judged. Repeats and combinations
that the table lacks are free for all. `benchmarks.other_samplers` has those of other libraries.
"""

import hashlib
import json
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import click
import numpy as np
import optuna
from optuna.distributions import CategoricalDistribution
from optuna.trial import TrialState

from benchmarks.other_samplers import OTHERS
from benchmarks.table import Table, Work, read_table, whole
from search.sampler.pareto import ParetoSampler
from search.scheduling.halving import rung_epochs
from search.scheduling.scheduler import AllFailed, Clock, Scheduler
from search.scheduling.trials import TrialStore
from spaces.keys import Params
from trainables.models.cost.flops import Cost
from trainables.training.work import FinalScores, RungResult

TARGETS = (0.95, 0.99)
STOCK: dict[str, Callable[..., optuna.samplers.BaseSampler]] = {
    "tpe": optuna.samplers.TPESampler,
    "nsga2": partial(optuna.samplers.NSGAIISampler, population_size=10),
    "gp": optuna.samplers.GPSampler,
}
SAMPLERS = ("halving", "pareto", *STOCK, "random")
Trace = list[tuple[float, float]]


def new_study(table: Table, sampler: optuna.samplers.BaseSampler) -> optuna.Study:
    directions = ["maximize" if up else "minimize" for up in [*table.maximize, False]]
    return optuna.create_study(directions=directions, sampler=sampler)


def at_random(table: Table, seed: int) -> Work:
    rows = list(table.rows.values())
    return (whole(rows[index]) for index in np.random.default_rng(seed).permutation(len(rows)))


def by_sampler(table: Table, sampler: optuna.samplers.BaseSampler, trials: int) -> Work:
    study, seen = new_study(table, sampler), set()
    for _ in range(trials):
        trial = study.ask()
        params = {key: trial.suggest_categorical(key, v) for key, v in table.choices.items()}
        row = table.find(params)
        if row is None or row.failed:
            study.tell(trial, state=TrialState.PRUNED if row is None else TrialState.FAIL)
        else:
            study.tell(trial, (*row.values[:-1], np.log(row.cost)))
        if row is not None and id(row) not in seen:
            seen.add(id(row))
            yield whole(row)


class TableProblem:
    """A table as the product's scheduler sees it. The row's cost stands in for FLOPs."""

    cost_is_objective, is_open_ended, head_start = True, False, None

    def __init__(self, table: Table, seed: int, steps_per_epoch: int | None) -> None:
        """With no `steps_per_epoch`, every trial trains to its end."""
        self.table, self._seed = table, seed
        self.objectives = (*(f"q{n}" for n in range(len(table.maximize))), "gflops")
        self.maximize = [*table.maximize, False]
        self.distributions = {k: CategoricalDistribution(own) for k, own in table.choices.items()}
        epochs = table.epochs
        self._rungs = rung_epochs(epochs, steps_per_epoch) if steps_per_epoch else (epochs,)

    def complete(self, chosen: Params) -> dict:
        return dict(chosen)

    def cost(self, chosen: Params) -> Cost | None:
        return None if (row := self.table.find(chosen)) is None else Cost(row.cost, 0, 0)

    def latency_ms(self, params: Params) -> None:
        return None

    def price(self, cost: Cost) -> float:
        return cost.gflops

    def rungs(self, params: Params) -> tuple[int, ...]:
        return self._rungs

    def noise(self, completed: object) -> None:
        return None

    def sampler(self, *_: object) -> ParetoSampler:
        return ParetoSampler(self.table.cost, self._seed, space=self.distributions)


def by_scheduler(
    problem: TableProblem, store: TrialStore, trials: int, seconds: float | None = None
) -> Work:
    """The product's scheduler, with one worker that reads the table, on a simulated clock."""
    now = 0.0
    scheduler = Scheduler(problem, store, Clock(0, seconds, lambda: now), trials, seed=0)
    while trial := scheduler.next_trial(slots=1):
        row, stop = problem.table.find(trial.params), scheduler.start(trial)
        epoch, ends = row.epochs[min(stop, len(row.epochs)) - 1], stop == trial.progress.epochs
        spent = epoch.seconds - trial.progress.seconds
        if spent > scheduler.clock.left:
            break
        now += spent
        if row.failed and stop >= len(row.epochs):
            with suppress(AllFailed):
                scheduler.failed(trial.trial_id, "It failed in the table.")
        else:
            scores = {f"val_q{n}": value for n, value in enumerate(epoch.values)}
            curve = [{"val_swept_iou": epoch.signal, **scores}]
            final = FinalScores(scores, {}) if ends else None
            scheduler.trained(trial.trial_id, RungResult(stop, spent, curve, final))
        yield spent, row if ends and not row.failed else None
    scheduler.close()


def replay(
    table: Table, name: str, seed: int, trials: int, steps: int = 1, budget: float | None = None
) -> Trace:
    """Cost so far, in average trainings, and share of the hypervolume, up to the last target."""
    mean_seconds = table.total_seconds / len(table.rows)
    if name == "random":
        work = at_random(table, seed)
    elif name in STOCK:
        work = by_sampler(table, STOCK[name](seed=seed), trials)
    elif name in OTHERS:
        work = OTHERS[name](table, seed, trials)
    else:
        problem = TableProblem(table, seed, steps if name == "halving" else None)
        work = by_scheduler(problem, TrialStore(), trials, budget and budget * mean_seconds)
    spent, completed, trace = 0.0, [], [(0.0, 0.0)]
    for seconds, row in work:
        spent += seconds / mean_seconds
        if spent > (budget or np.inf):
            break
        if row is not None:
            completed.append(row)
            trace.append((spent, table.share(completed)))
            if trace[-1][1] >= TARGETS[-1]:
                break
    return trace


def cost_to(trace: Trace, target: float) -> float:
    return next((spent for spent, share in trace if share >= target), np.inf)


def plot(traces: dict[str, list[Trace]], path: Path) -> None:
    from matplotlib.figure import Figure

    costs = [spent for runs in traces.values() for trace in runs for spent, _ in trace[1:]]
    grid = np.geomspace(min(costs), max(costs), 300)
    axes = Figure(figsize=(6, 4), layout="constrained").subplots()
    for name, runs in traces.items():
        steps = [np.transpose(trace) for trace in runs]
        shares = [share[np.searchsorted(spent, grid, "right") - 1] for spent, share in steps]
        low, middle, high = np.quantile(np.minimum(shares, TARGETS[-1]), [0.25, 0.5, 0.75], axis=0)
        axes.plot(grid, middle, label=name)
        axes.fill_between(grid, low, high, alpha=0.15)
    axes.axhline(TARGETS[0], color="grey", linewidth=0.5)
    axes.set(xscale="log", xlabel="Cost, in average trainings", ylabel="Share of the hypervolume")
    axes.set_ylim(0.6, 1)
    axes.legend(title="Median and quartiles")
    axes.figure.savefig(path, dpi=110)


def names(_context: click.Context, _option: click.Parameter, text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


@click.command(help=__doc__, context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("path", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--keys", required=True, callback=names, help="Columns; a+b makes two one choice.")
@click.option("--maximize", default="", callback=names, help="Quality columns.")
@click.option("--minimize", default="", callback=names, help="Quality columns, such as a loss.")
@click.option("--cost", required=True, help="The column that is known before training.")
@click.option("--epoch", help="The epoch column, in a table of learning curves.")
@click.option("--seconds", help="The training time of each line. Default: the cost.")
@click.option("--signal", help="A smooth score, higher is better. Default: the first quality.")
@click.option("--steps-per-epoch", default=1000, show_default=True, help="Sets the first rung.")
@click.option(
    "--samplers",
    default="",
    callback=names,
    help=f"Default: {','.join(SAMPLERS)}. Also {','.join(OTHERS)}.",
)
@click.option("--seeds", default=20, show_default=True)
@click.option("--gp-seeds", default=5, show_default=True, help="GPSampler is slow.")
@click.option("--trials", default=400, show_default=True, help="The most for one run.")
@click.option("--budget", type=float, help="The deadline, in average trainings.")
@click.option("--cache", type=click.Path(path_type=Path), help="Keeps the stock samplers' runs.")
@click.option("--plot", "picture", type=click.Path(path_type=Path), help="A PNG or PDF to write.")
def command(
    samplers: list[str],
    seeds: int,
    gp_seeds: int,
    trials: int,
    steps_per_epoch: int,
    budget: float | None,
    cache: Path | None,
    picture: Path | None,
    **columns,
) -> None:
    if not columns["maximize"] + columns["minimize"]:
        raise click.UsageError("Name a quality column with --maximize or --minimize.")
    if unknown := set(samplers) - set(known := (*SAMPLERS, *OTHERS)):
        raise click.UsageError(f"Unknown sampler {unknown.pop()}. Choose from {known}.")
    try:
        table = read_table(**columns)
    except ValueError as error:
        raise click.UsageError(str(error)) from error
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    digest = hashlib.sha256(repr((table, trials, budget, optuna.__version__)).encode()).hexdigest()[
        :16
    ]

    def run(name: str, seed: int) -> Trace:
        if cache is None or name not in STOCK | OTHERS:
            return replay(table, name, seed, trials, steps_per_epoch, budget)
        if not (kept := cache / f"{digest}-{name}-{seed}.json").exists():
            cache.mkdir(parents=True, exist_ok=True)
            kept.write_text(json.dumps(replay(table, name, seed, trials, budget=budget)))
        return json.loads(kept.read_text())

    click.echo(f"Median cost in average trainings. The whole table costs {len(table.rows)}.")
    click.echo(f"{'sampler':10} seeds" + "".join(f"{t:>9.0%} reached" for t in TARGETS))
    traces = {}
    for name in samplers or SAMPLERS[0 if columns["epoch"] else 1 :]:
        traces[name] = [run(name, seed) for seed in range(gp_seeds if name == "gp" else seeds)]
        costs = np.array([[cost_to(trace, target) for trace in traces[name]] for target in TARGETS])
        cells = [f"{np.median(row):9.2f} {np.isfinite(row).sum():7}" for row in costs]
        click.echo(f"{name:10} {len(traces[name]):5}" + "".join(cells))
    if picture:
        plot(traces, picture)


if __name__ == "__main__":
    command()
