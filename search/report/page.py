"""Putting the report's sections into one file that needs nothing else."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from search.report import charts, tables
from search.report.choices import FEWEST_TRIALS, weigh_choices
from search.report.figure import write_figure
from search.report.findings import MOST_ERROR_BARS, ReportData, gather
from search.report.pictures import OUTCOMES, Gallery, draw_gallery
from search.results import naming
from search.results.folder import Run
from search.results.intervals import margin
from trainables.files import atomic_write


def write_report(run: Run, pictures: bool = True, trials: Sequence[int] = ()) -> Path:
    """Write `report.html` and, once there is a front, `front.png` and `front.pdf`.

    `trials` are the models to compare side by side; by default, some of the front.
    """
    found = gather(run, trials)
    if pictures:
        gallery = draw_gallery(found)
    else:
        gallery = Gallery(notes=["Left out on request. `segfront report` draws them."])
    page = _environment().get_template("page.html").render(_content(found), gallery=gallery)
    path = run.path / "report.html"
    with atomic_write(path) as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")
    if found.front:
        write_figure(found)
    return path


def _content(found: ReportData) -> dict[str, Any]:
    run, own = found.run, files("search.report")
    others, other_count = charts.other_trials(found, charts.MOST_POINTS)
    front = {row["trial_id"] for row in found.front}
    return {
        "found": found,
        "info": run.info,
        "name": run.path.resolve().name,
        "written": datetime.now(UTC),
        "statuses": Counter(run.trials["status"].to_pylist()),
        "splits": Counter(run.split["split"].to_pylist()),
        "seconds": max(filter(None, run.trials["finished_seconds"].to_pylist()), default=0),
        "unsaved": sorted(front - run.saved_trials()),
        "others": (len(others), other_count),
        "quality_charts": charts.quality_charts(found, others),
        "curve_charts": charts.curve_charts(found),
        "progress_chart": charts.progress_chart(found) if front else None,
        "trial_table": tables.trial_table(found),
        "strata": tables.stratum_tables(found),
        "failures": tables.failures(found),
        "choices": weigh_choices(run.trials, front, found.metrics[0], found.cost),
        "style": own.joinpath("report.css").read_text("utf-8"),
        "script": own.joinpath("report.js").read_text("utf-8"),
        "plotly": files("plotly").joinpath("package_data", "plotly.min.js").read_text("utf-8"),
    }


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("search.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {
        "heading": naming.title,
        "model": naming.model_title,
        "input": naming.input_title,
        "head": naming.head_title,
        "backbone": naming.backbone_title,
        "plain": naming.plain,
        "entries": tables.entries,
    }
    environment.globals |= {
        "margin": margin,
        "export_command": naming.export_command,
        "outcomes": OUTCOMES,
        "most_error_bars": MOST_ERROR_BARS,
        "series": charts.SERIES,
        "fewest_trials": FEWEST_TRIALS,
    }
    return environment
