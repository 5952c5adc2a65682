"""`segfront table`: scores ready for a paper."""

from pathlib import Path

import click

from search.cli.output import print_rows


@click.command("table")
@click.argument("folder", metavar="RUN", type=click.Path(path_type=Path))
@click.option("--metrics", metavar="NAME[,NAME..]", help="The metrics to show.  [default: all]")
@click.option("--front", is_flag=True, help="Only the front, not every completed trial.")
@click.option(
    "--deviation",
    type=click.Choice(["folds", "images", "none"]),
    help="Add the standard deviation over these.  [default: folds, if the run has them]",
)
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["markdown", "latex", "csv", "json", "table"], case_sensitive=False),
    default="markdown",
    show_default=True,
    help="How to print the result.",
)
def command(
    folder: Path, metrics: str | None, front: bool, deviation: str | None, output_format: str
) -> None:
    """Print a run's scores in the papers' layout.

    There is a table for each resolution or scale, with validation / test pairs in percent.
    """
    from search.results.columns import completed
    from search.results.folder import load_run
    from search.results.paper_table import as_latex, as_markdown, paper_table
    from spaces.errors import UserError

    run = load_run(folder)
    trials = run.front() if front else completed(run.trials)
    if not len(trials):
        raise UserError(f"{folder} has no completed trial yet. See `segfront status`.")
    chosen = run.objectives(metrics) if metrics else run.metrics()
    table = paper_table(run, trials, [goal for goal in chosen if not goal.is_cost], deviation)
    if output_format in ("markdown", "latex"):
        click.echo(as_markdown(table) if output_format == "markdown" else as_latex(table))
    else:
        print_rows(table.rows, output_format)
