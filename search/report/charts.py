"""The report's charts, as the data and layout that plotly.js takes. `report.js` styles them."""

from collections import defaultdict
from html import escape
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from search.report.findings import MOST_ERROR_BARS, ReportData, Row
from search.report.progress import hypervolume_history
from search.results.columns import rows_at, varying_keys
from search.results.intervals import margin, objective_noise
from search.results.naming import input_title, model_title, plain, title
from search.results.objectives import Objective
from search.results.query import scan

Chart = dict[str, Any]

ACCENT, HIGHLIGHT, GREY = "#2f6fed", "#e8710a", "#8a94a6"
SERIES = ("#2f6fed", "#e8710a", "#12a37f", "#c545b5", "#b89a00", "#18a6cf")
MOST_POINTS = 1500  # Trials off the front. A browser slows down with many more.
MOST_CURVES = 80
SHOWN_ELSEWHERE = ("head", "backbone", "resolution", "scale", "depth")


def other_trials(found: ReportData, most: int) -> tuple[list[Row], int]:
    """An even sample of the scored trials that are off the front, and how many there are."""
    trials, front = found.run.trials, {row["trial_id"] for row in found.front}
    pairs = zip(trials["trial_id"].to_pylist(), trials["status"].to_pylist(), strict=True)
    others = [
        position
        for position, (trial, status) in enumerate(pairs)
        if trial not in front and status in ("completed", "stopped")
    ]
    sample = np.linspace(0, len(others) - 1, min(most, len(others))).round().astype(int)
    return rows_at(trials, [others[index] for index in sample]).to_pylist(), len(others)


def quality_charts(found: ReportData, others: list[Row]) -> list[Chart]:
    keys = [key for key in varying_keys(found.run.trials) if key not in SHOWN_ELSEWHERE]
    details = {row["trial_id"]: _details(found, row, keys) for row in found.front + others}
    return [_quality_chart(found, metric, others, details) for metric in found.metrics]


def _quality_chart(
    found: ReportData, metric: Objective, others: list[Row], details: dict[int, str]
) -> Chart:
    def points(name: str, rows: list[Row], **marker: Any) -> Chart:
        return {
            "name": name,
            "mode": "markers",
            "x": [row[found.cost.column] for row in rows],
            "y": [row[metric.column] for row in rows],
            "text": [details.get(row["trial_id"]) for row in rows],
            "hovertemplate": "%{text}<extra></extra>",
            "marker": marker,
        }

    def with_bars(rows: list[Row]) -> Chart:
        def reach(end: str) -> list[float]:
            ends = ((row.get(f"{metric.column}_{end}"), row[metric.column]) for row in rows)
            return [0 if value is None else abs(value - mean) for value, mean in ends]

        bars = {"array": reach("high"), "arrayminus": reach("low"), "color": ACCENT + "55"}
        return {"error_y": {**bars, "symmetric": False, "thickness": 1, "width": 0}}

    stopped, dominated = ([r for r in others if r["status"] == s] for s in ("stopped", "completed"))
    steps = points("Best at each cost", found.frontier(metric))
    steps |= {"mode": "lines", "hovertemplate": None, "hoverinfo": "skip", "text": None}
    steps["line"] = {"shape": "hv", "color": ACCENT, "width": 1.5}
    few = len(found.front) <= MOST_ERROR_BARS
    marks = ["circle" if row["no_better_than"] is None else "circle-open" for row in found.front]
    front = points("Front", found.front, color=ACCENT, size=9 if few else 6, symbol=marks)
    front["marker"]["line"] = {"color": ACCENT, "width": 1.5}
    rings = points("Recommended", found.recommended, color=HIGHLIGHT, size=17, symbol="circle-open")
    rings["marker"]["line"] = {"width": 2}
    rings |= {"mode": "markers+text", "hovertemplate": None, "hoverinfo": "skip"}
    rings |= {"text": [f"#{row['trial_id']}" for row in found.recommended], "cliponaxis": False}
    rings["textposition"] = _label_sides(rings["x"])
    traces = [
        points("Stopped early", stopped, color=GREY, size=5, symbol="x", opacity=0.4),
        points("Completed", dominated, color=GREY, size=7 if few else 4, opacity=0.65),
        steps,
        front | (with_bars(found.front) if few else {}),
        rings,
    ]
    x_title = f"{title(found.cost.name)} (log scale)"
    return _chart(
        f"Validation {title(metric.name)}", traces, x_title, type="log", minorloglabels="complete"
    )


def _label_sides(costs: list[float]) -> list[str]:
    """Above and to the left, where a front leaves room, unless a neighbour's label is there."""
    sides = ("top left", "bottom right", "top right")
    crowding = (
        sum(cost / 2 < other <= cost for other in costs[:index])
        + sum(cost / 2 < other < cost for other in costs[index + 1 :])
        for index, cost in enumerate(costs)
    )
    return [sides[count % len(sides)] for count in crowding]


def _details(found: ReportData, row: Row, keys: list[str]) -> str:
    """A trial's tooltip. Plotly reads tags in it, so everything from the run is escaped."""
    lines = [f"{input_title(row)}, {plain(row['gflops'])} GFLOPs, {row['params'] or 0:,} params"]
    for metric in found.metrics:
        if row[metric.column] is not None:
            half = margin(row, metric)
            spread = "" if half is None else f" ± {half:.3f}"
            lines.append(f"{title(metric.name)} {row[metric.column]:.3f}{spread}")
    lines += [f"{title(key)}: {plain(row[key])}" for key in keys if row[key] is not None]
    if row["status"] == "stopped":
        lines.append(f"Stopped after {row['epochs_trained']} epochs")
    if row.get("no_better_than") is not None:
        lines.append(f"Not clearly better than #{row['no_better_than']}")
    return "<br>".join([f"<b>{_label(row)}</b>", *(escape(line, quote=False) for line in lines)])


def curve_charts(found: ReportData) -> list[Chart]:
    """Learning curves of the compared models, over a sample of the other trials.

    An open-ended trial is one point, so its curve runs through its ancestors.
    """
    compared = {row["trial_id"]: row for row in found.compared}
    others = [row["trial_id"] for row in other_trials(found, MOST_CURVES)[0]]
    by_steps = all(row["increment"] for row in compared.values() if row["epochs_trained"])
    by_steps &= any(row["increment"] for row in compared.values())
    lines = _ancestors(found.run.trials, [*compared, *others]) if by_steps else {}
    wanted = {*compared, *others, *(trial for line in lines.values() for trial in line)}
    ids = ", ".join(map(str, [-1, *wanted]))
    table = scan(
        found.run.path,
        f"""SELECT trial_id, epoch, avg(val_swept_iou) AS score, avg(train_loss) AS train,
        avg(val_loss) AS val FROM epochs WHERE trial_id IN ({ids}) GROUP BY ALL ORDER BY ALL""",
    )
    epochs: dict[int, list[Row]] = defaultdict(list)
    for epoch in table.to_pylist():
        epochs[epoch["trial_id"]].append(epoch)
    if by_steps:
        epochs = {
            trial: [row | {"epoch": steps} for own, steps in line.items() for row in epochs[own]]
            for trial, line in lines.items()
        }
    unit = "Steps, with those of its ancestors" if by_steps else "Epoch"

    def curve(trial: int, column: str, name: str, **line: Any) -> Chart:
        x, y = ([epoch[key] for epoch in epochs[trial]] for key in ("epoch", column))
        hover = f"{name}<br>{'step' if by_steps else 'epoch'} %{{x}}: %{{y:.3f}}<extra></extra>"
        mode = "lines" if len(x) > 1 else "markers"
        look = {"mode": mode, "line": line, "marker": {"color": line["color"]}}
        return {"x": x, "y": y, "hovertemplate": hover, **look}

    scores = [curve(trial, "score", f"#{trial}", color=GREY + "55", width=1) for trial in others]
    losses = []
    for index, (trial, row) in enumerate(compared.items()):
        name, color = _label(row), SERIES[index % len(SERIES)]
        scores.append(curve(trial, "score", name, color=color, width=2))
        losses.append(curve(trial, "val", f"{name}, validation", color=color, width=2))
        losses.append(curve(trial, "train", f"{name}, training", color=color, width=1, dash="dot"))
    charts = [
        _chart("Validation IoU at the best threshold", scores, unit),
        _chart("Loss (solid: validation, dotted: training)", losses, unit),
    ]
    return [chart for chart in charts if chart["data"]]


def _ancestors(trials: pa.Table, ids: list[int]) -> dict[int, dict[int, int]]:
    """For each of `ids`: its ancestors and itself, oldest first, with the steps up to each."""
    rows = trials.select(["trial_id", "parent", "steps", "increment"]).to_pylist()
    by_id, lines = {row["trial_id"]: row for row in rows if row["increment"]}, {}
    for trial in ids:
        line: list[Row] = []
        row = by_id.get(trial)
        while row:
            line.insert(0, row)
            row = by_id.get(row["parent"])
        totals = accumulate(row["steps"] for row in line)
        lines[trial] = dict(zip((row["trial_id"] for row in line), totals, strict=True))
    return lines


def progress_chart(found: ReportData) -> Chart:
    goals = found.run.objectives()
    noise = objective_noise(found.run, found.done, goals)
    seconds, shares = hypervolume_history(found.done, goals, noise)
    # The line runs on to the last trial of any kind, so that a long plateau shows.
    end = max(filter(None, found.run.trials["finished_seconds"].to_pylist()), default=0)
    unit, size = ("Hours", 3600) if end > 7200 else ("Minutes", 60)
    trace = {
        "x": [second / size for second in (*seconds, end)],
        "y": [*shares, shares[-1]],
        "mode": "lines",
        "line": {"shape": "hv", "color": ACCENT, "width": 2},
        "fill": "tozeroy",
        "fillcolor": ACCENT + "18",
        "hovertemplate": f"%{{y:.1%}} after %{{x:.1f}} {unit.lower()}<extra></extra>",
    }
    span = [0, 1.02 * end / size]
    chart = _chart("Share of the latest hypervolume", [trace], f"{unit} of search", range=span)
    chart["layout"]["yaxis"] = {"tickformat": ".0%", "range": [0, 1.05]}
    return chart


def _label(row: Row) -> str:
    return escape(f"#{row['trial_id']} {model_title(row)}", quote=False)


def _chart(heading: str, traces: list[Chart], x_title: str, **x_axis: Any) -> Chart:
    layout = {"xaxis": {"title": {"text": x_title}, **x_axis}}
    return {"heading": heading, "data": [trace for trace in traces if trace["x"]], "layout": layout}
