"""`segfront front`: the models that no other beats."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from search.cli.limit_options import limit_options
from search.cli.output import format_option, print_rows, say

if TYPE_CHECKING:
    from search.results.folder import Run

SHORT = {"resolution": "px", "decoder_width": "width"}


@click.command("front")
@click.argument("run", type=click.Path(path_type=Path))
@click.option(
    "--objective",
    metavar="NAME[,NAME..]",
    help="Metrics and costs to trade off, such as cl_dice,params.  [default: the run's]",
)
@limit_options
@format_option
def command(
    run: Path, objective: str | None, latency: Path | None, output_format: str, **limits: Any
) -> None:
    """Print a run's Pareto front, cheapest model first.

    Other objectives or limits recompute it from the stored scores, without training.
    """
    from search.results.choice.concerns import concerns_of
    from search.results.folder import load_run

    opened = load_run(run).on_device(latency)
    print_front(opened, output_format, objective, **limits)
    for concern in concerns_of(opened):
        say(str(concern))


def print_front(
    run: "Run", output_format: str = "table", objectives: str | None = None, **limits: Any
) -> None:
    from search.results.choice.concerns import baseline_summary
    from search.results.choice.timings import MEASURES
    from search.results.front import shown_columns
    from search.results.intervals import margin, rows_with_intervals
    from search.results.naming import score_text

    goals = run.objectives(objectives)
    metrics = [goal for goal in goals if not goal.is_cost]
    front = run.front(objectives, **limits)
    rows = rows_with_intervals(run, front, goals)
    has_margins = False
    for row in rows if output_format == "table" else ():
        for goal in metrics:
            half = margin(row, goal)
            row |= {key: score_text(row[key]) for key in (goal.column, f"test_{goal.name}")}
            if half is not None:
                row[goal.column], has_margins = f"{row[goal.column]} ±{score_text(half)}", True

    columns = shown_columns(front, [goal.name for goal in goals], run.info["metrics"])
    columns += [f"test_{goal.name}" for goal in metrics[:1]]
    columns += [key for key in MEASURES if run.timings and key not in columns]
    marked = any(row["no_better_than"] is not None for row in rows)
    if output_format == "table":  # Short enough for a terminal's width.
        rows = [row | {short: row[name] for name, short in SHORT.items()} for row in rows]
        columns = [SHORT.get(name, name) for name in columns]
    print_rows(rows, output_format, [*columns, "no_better_than"] if marked else columns)

    if not rows:
        limited = any(value is not None for value in limits.values())
        say("No completed trial is within these limits." if limited else "No trial has completed.")
    if has_margins:
        say("\n± is half the width of a 95% bootstrap interval over the validation images.")
    if output_format == "table" and marked:
        say("no_better_than names a cheaper model that this one does not clearly beat.")
    for line in filter(None, (baseline_summary(run), run.untimed_note())):
        say(line)
    if unsaved := sorted({row["trial_id"] for row in rows} - run.saved_trials()):
        say(f"Weights were not kept for these trials: {', '.join(map(str, unsaved))}.")
