"""Putting the report's sections into one file that needs nothing else."""

import json
import logging
import os
import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from search.report import choices, tables
from search.report.curves import learning_curves
from search.report.figure import write_figure
from search.report.findings import MOST_ERROR_BARS, Findings, gather
from search.report.glossary import meaning
from search.report.models import model_table, paired_scores
from search.report.pictures import PREDICTED_COLOUR, SECONDS, TRUE_COLOUR, Gallery, draw_gallery
from search.report.progress import outlook
from search.results import naming
from search.results.choice.concerns import best_baseline, concerns_of
from search.results.folder import Run
from search.results.intervals import FEWEST_UNITS, margin
from search.results.objectives import GFLOPS
from search.results.paper.layout import blocks
from search.results.paper.table import paper_table
from search.results.status import STATUS_FILE, read_status
from spaces.catalog.metrics import SHARES
from trainables.files import atomic_write

logger = logging.getLogger(__name__)

SCRIPTS = (
    "core", "plots", "paired", "viewer", "model", "device", "compare", "curves", "trials", "start",
)  # fmt: skip
MOST_BYTES = 14e6  # Of the scripts, their data and the pictures. It still goes by e-mail.
_COMPACT: dict[str, Any] = {"separators": (",", ":")}
WITHOUT_PICTURES = '<meta name="segfront" content="no-pictures">'
_PLAIN_FOLDERS = ("data", "dataset", "images", "train", "")


def write_report(
    run: Run, pictures: bool = True, trials: Sequence[int] = (), seconds: float = SECONDS
) -> Path:
    """Write `report.html` and, once there is a front, `front.png` and `front.pdf`.

    The masks of the default pick and of `trials` are always drawn, and others while `seconds` last.
    """
    end, found = time.monotonic() + seconds, gather(run, trials)
    if found.front:
        write_figure(found)
    content = _content(found, pictures)
    gallery = Gallery(notes=["This page was written without photos and file names."])
    if pictures:
        room = MOST_BYTES - len(content["plotly"]) - len(json.dumps(content["data"], **_COMPACT))
        gallery = draw_gallery(found, end - time.monotonic(), room)
    content["data"] |= {"photos": list(map(vars, gallery.photos)), "faults": gallery.faults}
    page = _environment().get_template("page.html").render(content, gallery=gallery)
    path = run.path / "report.html"
    with atomic_write(path) as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")
    if gallery.photos:
        logger.info(
            f"{path} contains {len(gallery.photos)} of your photos, and file names. For a page "
            f"without them: {naming.command('report', run.path, '--no-pictures')}"
        )
    for concern in content["concerns"]:
        logger.info(str(concern))
    return path


def has_pictures(run: Run) -> bool:
    """False if the run's report was last written with --no-pictures."""
    if not (path := run.path / "report.html").exists():
        return True
    with path.open("rb") as file:
        return WITHOUT_PICTURES.encode() not in file.read(1024)


def _content(found: Findings, pictures: bool) -> dict[str, Any]:
    run, web, metric = found.run, files("search.report.web"), found.metrics[0]
    front, untried = {row["trial_id"] for row in found.front}, choices.untried(run)
    scores, keys = choices.final_scores(run.trials, metric.column), choices.searched_keys(run)
    cost = GFLOPS if run.timings else found.cost  # Only the front has a device's times.
    statuses = Counter(run.trials["status"].to_pylist())
    hide = str if pictures else _without_file_names(run)
    ahead = outlook(found, untried) if front else None
    table = paper_table(run, run.front(), found.metrics) if front else None
    data = _script_data(found)
    data["outlook"] = ahead and asdict(ahead)
    for model in data["models"]:
        model["error"] = model["error"] and hide(model["error"])
    judged = [pair for pair in run.pairs() if pair["split"] == run.judged_on]
    has_status = (run.path / STATUS_FILE).exists()
    return {
        "found": found,
        "run": run,
        "info": run.info,
        "data": data,
        "marker": Markup("" if pictures else WITHOUT_PICTURES),
        "data_name": _data_name(run),
        "run_name": "/".join(run.path.resolve().parts[1:][-2:]),
        "data_info": run.info["data"] | ({} if pictures else {"notes": []}),
        "written": datetime.now(UTC),
        "statuses": statuses,
        "unfinished": statuses["running"] or (has_status and not read_status(run.path).finished),
        "splits": Counter(run.split["split"].to_pylist()),
        "units": len({pair["group"] or pair["name"] for pair in judged}),
        "are_grouped": any(pair["group"] for pair in judged),
        "seconds": data["seconds"],
        "concerns": concerns_of(run),
        "contenders": _contenders(found),
        "rival": best_baseline(run),
        "unsaved": sorted(front - run.saved_trials()),
        "outlook": ahead,
        "untried": untried,
        "trends": choices.trends(run.trials, scores, cost),
        "choices": choices.weigh_choices(run.trials, keys, scores, front, metric, cost),
        "paper": list(blocks(table, escape, "<b>{}</b>".format)) if table else [],
        "strata": tables.stratum_tables(found),
        "failures": [(hide(error), rows) for error, rows in tables.failures(found)],
        "style": web.joinpath("report.css").read_text("utf-8"),
        "script": "\n".join(web.joinpath(f"{name}.js").read_text("utf-8") for name in SCRIPTS),
        "plotly": files("plotly").joinpath("package_data", "plotly.min.js").read_text("utf-8"),
    }


def _script_data(found: Findings) -> dict[str, Any]:
    run = found.run
    main = [metric.name for metric in found.metrics]
    return model_table(found) | {
        "part": run.judged_on,
        "metrics": [
            {"name": m.name, "title": naming.title(m.name), "sign": m.sign, "main": m.name in main}
            for m in found.all_metrics()
        ],
        "cost": found.cost.name,
        "pick": found.pick and {"id": found.pick.trial_id, "reason": found.pick.reason},
        "ranking": [row["trial_id"] for row in found.ranking],
        "asked": [row["trial_id"] for row in found.asked],
        "commands": {name: _command(run, name) for name in ("pick", "report")},
        "paired": paired_scores(found),
        "curves": learning_curves(run),
        "seconds": max(filter(None, run.trials["finished_seconds"].to_pylist()), default=0),
        "most_error_bars": MOST_ERROR_BARS,
    }


def _contenders(found: Findings) -> list[dict[str, Any]]:
    """The default pick, the best model if that is another, and the baselines, with intervals."""
    models = [found.pick.row, found.ranking[0]] if found.pick else []
    ids = dict.fromkeys(row["trial_id"] for row in models + found.baselines[::-1])
    return [found.scored[number] for number in ids]


def _command(run: Run, name: str, *words: object) -> str:
    timed = ("--latency", run.timings.path) if run.timings else ()
    return naming.command(name, run.path, *timed, *words)


def _data_name(run: Run) -> str:
    """The folder that holds the data, with its parent if its own name says nothing."""
    if run.info["data"].get("demo"):
        return "Demo trees"
    paths = (path for column in ("image", "mask") for path in run.split[column].to_pylist())
    folder = Path(os.path.commonpath({os.path.dirname(path) for path in paths} or {""}))  # noqa: PTH120
    is_plain = folder.name.lower() in _PLAIN_FOLDERS
    return "/".join(folder.parts[1:][-1 - is_plain :]) or "Your photos"


def _without_file_names(run: Run) -> Callable[[str], str]:
    paths = {path for column in ("image", "mask") for path in run.split[column].to_pylist()}
    names = sorted(paths | {Path(path).name for path in paths}, key=len, reverse=True)
    pattern = re.compile("|".join(map(re.escape, names)) or "$^")
    return lambda text: pattern.sub("(a file)", text)


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("search.report.web", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = _COMPACT
    environment.filters |= {
        "heading": naming.title,
        "model": naming.model_title,
        "input": naming.input_title,
        "shape": naming.shape_title,
        "plain": naming.plain,
        "score": naming.score_text,
        "short": naming.short_count,
        "counted": naming.counted,
        "listed": naming.listed,
        "entries": tables.entries,
        "zip": zip,
    }
    environment.globals |= {
        "margin": margin,
        "meaning": meaning,
        "command_line": _command,
        "latency_source": naming.latency_source,
        "colours": {"true": TRUE_COLOUR, "predicted": PREDICTED_COLOUR},
        "fewest_units": FEWEST_UNITS,
        "shares": SHARES,
        "too_few": choices.TOO_FEW,
    }
    return environment
