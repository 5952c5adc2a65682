"""`segfront report`: the run as one page."""

from pathlib import Path

import click

from search.cli.plugin_option import plugin_option


@click.command("report")
@click.argument("run", type=click.Path(path_type=Path))
@click.option(
    "--trial",
    "trials",
    type=int,
    multiple=True,
    metavar="ID",
    help="Compare this trial on photos, strata and curves; repeat for more.  "
    "[default: up to six of the front]",
)
@click.option(
    "--pictures/--no-pictures",
    default=True,
    show_default=True,
    help="Run the models on a few photos, which takes most of the time.",
)
@plugin_option
def command(run: Path, trials: tuple[int, ...], pictures: bool) -> None:
    """Write report.html, front.png and front.pdf into a run's folder.

    The run may still be going. The page is one file that works offline.
    """
    from search.report.page import write_report
    from search.results.folder import load_run

    click.echo(write_report(load_run(run), pictures, trials))
