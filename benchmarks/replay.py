"""Replay the sampler, halving and Optuna's samplers on a table: python -m benchmarks.replay -h

Every sampler gets the keys as categorical choices and nothing else; ours also gets the cost, and
no prior. Optuna's see the cost on the log scale on which they are judged. Repeats and combinations
that the table lacks are free for all.
"""

import hashlib
import json
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import click
import numpy as np
import optuna
from optuna.distributions import CategoricalDistribution
from optuna.trial import TrialState

from benchmarks.table import Row, Table, read_table
from search.engine.halving import Halving, rung_epochs
from search.engine.sampler.pareto import ParetoSampler, SpaceExhausted

TARGETS = (0.95, 0.99)
STOCK: dict[str, Callable[..., optuna.samplers.BaseSampler]] = {
    "tpe": optuna.samplers.TPESampler,
    "nsga2": partial(optuna.samplers.NSGAIISampler, population_size=10),
    "gp": optuna.samplers.GPSampler,
}
SAMPLERS = ("halving", "pareto", *STOCK, "random")

# Seconds of training, and the row that they completed, if any.
Work = Iterator[tuple[float, Row | None]]
Trace = list[tuple[float, float]]


def new_study(table: Table, sampler: optuna.samplers.BaseSampler) -> optuna.Study:
    directions = ["maximize" if up else "minimize" for up in [*table.maximize, False]]
    return optuna.create_study(directions=directions, sampler=sampler)


def whole(row: Row) -> tuple[float, Row | None]:
    return row.epochs[-1].seconds, None if row.failed else row


def at_random(table: Table, seed: int) -> Work:
    rows = list(table.rows.values())
    return (whole(rows[index]) for index in np.random.default_rng(seed).permutation(len(rows)))


def by_sampler(table: Table, sampler: optuna.samplers.BaseSampler, trials: int) -> Work:
    study, seen = new_study(table, sampler), set()
    for _ in range(trials):
        trial = study.ask()
        try:
            params = {key: trial.suggest_categorical(key, v) for key, v in table.choices.items()}
        except SpaceExhausted:
            return
        row = table.find(params)
        if row is None or row.failed:
            study.tell(trial, state=TrialState.PRUNED if row is None else TrialState.FAIL)
        elif isinstance(sampler, ParetoSampler):
            study.tell(trial, row.values)
        else:
            study.tell(trial, (*row.values[:-1], np.log(row.cost)))
        if row is not None and id(row) not in seen:
            seen.add(id(row))
            yield whole(row)


def with_halving(table: Table, seed: int, trials: int, steps_per_epoch: int) -> Work:
    """One worker, driven as the product's planner drives it."""
    space = {key: CategoricalDistribution(choices) for key, choices in table.choices.items()}
    sampler = ParetoSampler(table.cost, seed, space=space)
    study, halving = (
        new_study(table, sampler),
        Halving([*table.maximize, False], beliefs=sampler.beliefs),
    )
    rungs = rung_epochs(max(len(row.epochs) for row in table.rows.values()), steps_per_epoch)
    started: list[optuna.Trial] = []
    while True:
        number = halving.promotion()
        if number is None and len(started) < trials and sampler.propose(study) is not None:
            number = len(started)
            started.append(study.ask(space))
        if number is None and (number := halving.promotion(closing=True)) is None:
            return
        trial = started[number]
        row = table.rows[tuple(trial.params[key] for key in table.keys)]
        before = trial.user_attrs.get("progress", {"rungs": [], "seconds": 0})
        end = rungs[len(before["rungs"])]
        now = row.epochs[min(end, len(row.epochs)) - 1]
        rung = {"epoch": end, "swept_iou": now.signal, "values": [*now.values, row.cost]}
        progress = {"trained": end, "epochs": rungs[-1], "seconds": now.seconds}
        progress["rungs"] = [*before["rungs"], rung]
        trial.set_user_attr("progress", progress)
        if row.failed and end >= len(row.epochs):
            study.tell(trial, state=TrialState.FAIL)
            halving.tell(number, "failed", row.cost, before)
        elif end == rungs[-1]:
            study.tell(trial, row.values)
            halving.tell(number, "completed", row.cost, progress)
        else:
            halving.tell(number, "waiting", row.cost, progress)
        yield now.seconds - before["seconds"], row if end == rungs[-1] and not row.failed else None
        for loser in (started[number] for number in halving.hopeless()):
            study.tell(loser, state=TrialState.PRUNED)
            halving.tell(
                loser.number, "stopped", table.cost(loser.params), loser.user_attrs["progress"]
            )


def replay(table: Table, name: str, seed: int, trials: int, steps_per_epoch: int = 1) -> Trace:
    """Cost so far, in mean trainings, and share of the hypervolume, up to the last target."""
    if name == "halving":
        work = with_halving(table, seed, trials, steps_per_epoch)
    elif name == "random":
        work = at_random(table, seed)
    else:
        sampler = ParetoSampler(table.cost, seed) if name == "pareto" else STOCK[name](seed=seed)
        work = by_sampler(table, sampler, trials)
    spent, completed, trace = 0.0, [], [(0.0, 0.0)]
    for seconds, row in work:
        spent += seconds * len(table.rows) / table.total_seconds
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
    axes.set(xscale="log", xlabel="Cost, in mean trainings", ylabel="Share of the hypervolume")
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
@click.option("--samplers", default="", callback=names, help=f"Default: {','.join(SAMPLERS)}.")
@click.option("--seeds", default=20, show_default=True)
@click.option("--gp-seeds", default=5, show_default=True, help="GPSampler is slow.")
@click.option("--trials", default=400, show_default=True, help="The most for one run.")
@click.option("--cache", type=click.Path(path_type=Path), help="Keeps the stock samplers' runs.")
@click.option("--plot", "picture", type=click.Path(path_type=Path), help="A PNG or PDF to write.")
def command(
    samplers: list[str],
    seeds: int,
    gp_seeds: int,
    trials: int,
    steps_per_epoch: int,
    cache: Path | None,
    picture: Path | None,
    **columns,
) -> None:
    if not columns["maximize"] + columns["minimize"]:
        raise click.UsageError("Name a quality column with --maximize or --minimize.")
    if unknown := set(samplers) - set(SAMPLERS):
        raise click.UsageError(f"Unknown sampler {unknown.pop()}. Choose from {SAMPLERS}.")
    try:
        table = read_table(**columns)
    except ValueError as error:
        raise click.UsageError(str(error)) from error
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    digest = hashlib.sha256(repr((table, trials, optuna.__version__)).encode()).hexdigest()[:16]

    def run(name: str, seed: int) -> Trace:
        if cache is None or name not in STOCK:
            return replay(table, name, seed, trials, steps_per_epoch)
        if not (kept := cache / f"{digest}-{name}-{seed}.json").exists():
            cache.mkdir(parents=True, exist_ok=True)
            kept.write_text(json.dumps(replay(table, name, seed, trials)))
        return json.loads(kept.read_text())

    click.echo(f"Median cost in mean trainings. The whole table costs {len(table.rows)}.")
    click.echo(f"{'sampler':8} seeds" + "".join(f"{t:>9.0%} reached" for t in TARGETS))
    traces = {}
    for name in samplers or SAMPLERS[0 if columns["epoch"] else 1 :]:
        traces[name] = [run(name, seed) for seed in range(gp_seeds if name == "gp" else seeds)]
        costs = np.array([[cost_to(trace, target) for trace in traces[name]] for target in TARGETS])
        cells = [f"{np.median(row):9.2f} {np.isfinite(row).sum():7}" for row in costs]
        click.echo(f"{name:8} {len(traces[name]):5}" + "".join(cells))
    if picture:
        plot(traces, picture)


if __name__ == "__main__":
    command()
