"""`segfront pick`: the one model to deploy."""

from pathlib import Path
from typing import Any

import click

from search.cli.limit_options import limit_options
from search.cli.output import format_option, print_record, say


@click.command("pick")
@click.argument("run", type=click.Path(path_type=Path))
@click.option(
    "--by",
    metavar="METRIC",
    help="The validation metric or cost to be best in.  [default: the run's first metric]",
)
@limit_options
@format_option
def command(run: Path, by: str | None, output_format: str, **limits: Any) -> None:
    """Choose the best model within limits.

    With no limit and no --by, choose the knee of the front: the model beyond which more FLOPs
    buy the least quality.
    """
    from search.results.folder import load_run
    from search.results.naming import export_command

    pick = load_run(run).pick(by, **limits)
    row = pick.row
    if output_format == "table":
        row = {key: value for key, value in row.items() if value is not None}
    print_record(row, output_format)
    say(f"\nTrial {pick.trial_id} is {pick.reason}. {pick.note}".rstrip())
    say(f"To export it: {export_command(run, pick.trial_id)}")
