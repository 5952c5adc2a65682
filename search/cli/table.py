"""`segfront table`: scores ready for a paper."""

from pathlib import Path

import click

from search.cli.limit_options import latency_option
from search.cli.output import print_rows, say


@click.command("table")
@click.argument("folder", metavar="RUN", type=click.Path(path_type=Path))
@click.option(
    "--metrics",
    metavar="NAME[,NAME..]",
    help="The metrics to show.  [default: all; in Markdown and LaTeX with --front, the objectives]",
)
@click.option("--front", is_flag=True, help="Only the front, not every completed trial.")
@click.option(
    "--deviation",
    type=click.Choice(["folds", "images", "none"]),
    help="Add the standard deviation over these.  [default: folds, if the run has them]",
)
@latency_option
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["markdown", "latex", "csv", "json", "table"], case_sensitive=False),
    default="markdown",
    show_default=True,
    help="How to print the result.",
)
def command(
    folder: Path,
    metrics: str | None,
    front: bool,
    deviation: str | None,
    latency: Path | None,
    output_format: str,
) -> None:
    """Print a run's scores and its baselines' as a table for a paper.

    Scores are validation / test pairs in percent. A run that scored each model at its own
    resolution, as the papers' presets do, gets a table for each resolution.
    """
    from search.results.columns import completed
    from search.results.folder import load_run
    from search.results.naming import command as command_line
    from search.results.paper.layout import as_latex, as_markdown
    from search.results.paper.table import paper_table
    from spaces.errors import UserError

    run = load_run(folder).on_device(latency)
    trials = run.front() if front else completed(run.trials)
    if not len(trials):
        raise UserError(f"{folder} has no completed trial yet. See `segfront status`.")
    layout = {"markdown": as_markdown, "latex": as_latex}.get(output_format)
    usual = run.quality_objectives() if front and layout else run.metrics()
    chosen = [goal for goal in run.objectives(metrics) if not goal.is_cost] if metrics else usual
    table = paper_table(run, trials, chosen, deviation)
    if layout:
        click.echo(layout(table))
    else:
        print_rows(table.rows, output_format)
    if not run.baselines:
        say(f"This run has no baselines yet. `{command_line('report', folder)}` scores them.")
