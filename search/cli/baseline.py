"""`segfront baseline`: another tool's masks, beside the front."""

from pathlib import Path

import click

from search.cli.output import format_option, print_rows, say
from search.cli.plugin_option import plugin_option


@click.command("baseline")
@click.argument("folder", metavar="RUN", type=click.Path(path_type=Path))
@click.argument(
    "predictions", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.option("--name", required=True, help="What to call it. Using a name again replaces it.")
@click.option("--gflops", type=float, help="Its cost for one photo, to place it in the charts.")
@click.option(
    "--foreground",
    metavar="VALUE[,VALUE..]",
    help="The foreground, in masks of several classes.  [default: as in the run's true masks]",
)
@click.option("--remove", is_flag=True, help="Remove the baseline of this name.")
@plugin_option
@format_option
def command(
    folder: Path,
    predictions: Path | None,
    name: str,
    gflops: float | None,
    foreground: str | None,
    remove: bool,
    output_format: str,
) -> None:
    """Add another tool's masks to a run's report and table.

    PREDICTIONS is a folder with a mask for each of the run's validation and test photos, named as
    the photo and of its size. They are scored as the run's models were, and kept in the run.
    """
    from search.cli.report import write_and_announce
    from search.report.baselines.added import add_baseline, remove_baseline
    from search.report.page import has_pictures
    from search.results.folder import load_run
    from search.results.naming import shown_scores

    if remove == bool(predictions):
        raise click.UsageError("Give either PREDICTIONS or --remove.")
    if predictions:
        add_baseline(load_run(folder), predictions, name, gflops, foreground)
    else:
        remove_baseline(load_run(folder), name)
    run = load_run(folder)
    say(f"The report is now up to date: {write_and_announce(run, has_pictures(run))}")
    rows = [
        {key: value for key, value in row.items() if key not in ("trial_id", "resolution")}
        for row in run.baseline_rows()
    ]
    scores = [f"{p}_{goal.name}" for p in ("val", "test") for goal in run.quality_objectives()]
    rows = list(map(shown_scores, rows)) if output_format == "table" else rows
    print_rows(rows, output_format, ["baseline", "gflops", *scores])
