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
def command(
    run: Path, by: str | None, latency: Path | None, output_format: str, **limits: Any
) -> None:
    """Choose the model to deploy.

    With no limit and no --by, it is the cheapest model that is close to the best. Otherwise it is
    the best within the limits.
    """
    from search.results.choice.concerns import concerns_of
    from search.results.folder import load_run
    from search.results.naming import export_command, latency_source, shown_scores

    opened = load_run(run).on_device(latency)
    pick = opened.pick(by, **limits)
    row = pick.row
    if output_format == "table":
        row = shown_scores({key: value for key, value in row.items() if value is not None})
    print_record(row, output_format)
    say(f"\nTrial {pick.trial_id} is {pick.reason}. {pick.note}".rstrip())
    if latency or limits["max_latency_ms"] or by == "latency_ms":
        say(f"Times are for one photo, {latency_source(opened)}.")
    for concern in concerns_of(opened):
        say(str(concern))
    say(f"To export it: {export_command(run, pick.trial_id)}")
