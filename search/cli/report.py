"""`segfront report`: the run as one page."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from search.cli.limit_options import latency_option
from search.cli.plugin_option import plugin_option

if TYPE_CHECKING:
    from search.results.folder import Run


@click.command("report")
@click.argument("run", type=click.Path(path_type=Path))
@click.option(
    "--trial",
    "trials",
    type=int,
    multiple=True,
    metavar="ID",
    help="Draw this trial's masks whatever they cost, and open the page on it; repeat for more.",
)
@click.option(
    "--pictures/--no-pictures",
    default=True,
    show_default=True,
    help="Embed a few of your photos, with the models' masks. Without, no file is named either.",
)
@latency_option
@plugin_option
def command(run: Path, trials: tuple[int, ...], pictures: bool, latency: Path | None) -> None:
    """Write report.html, front.png and front.pdf into a run's folder.

    The run may still be going. The page is one file that works offline.
    """
    from search.results.folder import load_run

    click.echo(write_and_announce(load_run(run).on_device(latency), pictures, trials))


def write_and_announce(run: "Run", pictures: bool, trials: Sequence[int] = ()) -> Path:
    from search.report.baselines.cheap import ensure_cheap_baselines
    from search.report.page import write_report

    for trial in trials:
        run.model_path(trial)
    ensure_cheap_baselines(run)
    return write_report(run, pictures, trials)
