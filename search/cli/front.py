"""`segfront front`: the models that no other beats."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from search.cli.limit_options import limit_options
from search.cli.output import format_option, print_rows, say

if TYPE_CHECKING:
    from search.results.folder import Run


@click.command("front")
@click.argument("run", type=click.Path(path_type=Path))
@click.option(
    "--objective",
    metavar="NAME[,NAME..]",
    help="Metrics and costs to trade off, such as cl_dice,params.  [default: the run's]",
)
@limit_options
@format_option
def command(run: Path, objective: str | None, output_format: str, **limits: Any) -> None:
    """Print a run's Pareto front, cheapest model first.

    Other objectives or limits recompute it from the stored scores, without training.
    """
    from search.results.folder import load_run

    print_front(load_run(run), output_format, objective, **limits)


def print_front(
    run: "Run", output_format: str = "table", objectives: str | None = None, **limits: Any
) -> None:
    from search.results.front import shown_columns
    from search.results.intervals import uncertainty

    goals = run.objectives(objectives)
    front = run.front(objectives, **limits)
    doubt = uncertainty(run, front, goals)
    metrics = [goal for goal in goals if not goal.is_cost]
    rows = front.to_pylist()
    for row, intervals, rival in zip(rows, doubt.intervals, doubt.no_better_than, strict=True):
        for goal in metrics:
            low, high = intervals.get(goal.name, (None, None))
            row[f"{goal.column}_low"], row[f"{goal.column}_high"] = low, high
            if output_format == "table" and low is not None and high is not None:
                row[goal.column] = f"{row[goal.column]:.3f} ±{(high - low) / 2:.3f}"
        row["no_better_than"] = rival

    columns = shown_columns([goal.name for goal in goals], run.info["metrics"])
    columns += [f"test_{goal.name}" for goal in metrics[:1]]
    marked = any(rival is not None for rival in doubt.no_better_than)
    print_rows(rows, output_format, [*columns, "no_better_than"] if marked else columns)

    if not rows:
        limited = any(value is not None for value in limits.values())
        say("No completed trial is within these limits." if limited else "No trial has completed.")
    if output_format == "table" and any(doubt.intervals):
        say("\n± is half the width of a 95% bootstrap interval over the validation images.")
    if output_format == "table" and marked:
        say("no_better_than names a cheaper model that this one does not clearly beat.")
    if unsaved := sorted({row["trial_id"] for row in rows} - run.saved_trials()):
        say(f"Weights were not kept for these trials: {', '.join(map(str, unsaved))}.")
