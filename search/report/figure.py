"""The front as a PNG and a PDF, sized for the width of a paper's page."""

import math

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from search.report.findings import MOST_ERROR_BARS, Findings, Row
from search.results.columns import numbers
from search.results.front import nondominated
from search.results.naming import head_title, title
from search.results.objectives import Objective
from trainables.files import atomic_write

# Okabe and Ito's colours. With the shapes, heads stay apart in greyscale too.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
SHAPES = "os^DvP<X>p"
DASHES = (":", "-.", "--", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)))
STYLE: dict = {
    "font.size": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "text.parse_math": False,
}


def write_figure(found: Findings) -> None:
    """Write `front.png` and `front.pdf` into the run's folder."""
    heads = dict.fromkeys(row["head"] for row in found.front)
    looks: dict[str, dict] = {
        head: {"color": COLOURS[index % len(COLOURS)], "marker": SHAPES[index % len(SHAPES)]}
        for index, head in enumerate(heads)
    }
    across = min(len(found.metrics), 3)
    down = math.ceil(len(found.metrics) / across)
    with matplotlib.rc_context(STYLE):
        figure = Figure((3.5 if across == 1 else 7.16, 2.3 * down + 0.6), layout="constrained")
        for index, metric in enumerate(found.metrics, 1):
            _panel(figure.add_subplot(down, across, index), found, metric, looks)
        keys = [Line2D([], [], ls="", ms=4, label=head_title(h), **looks[h]) for h in heads]
        keys.append(Line2D([], [], color="0.25", lw=0.8, label="Best at each cost"))
        if len(found.done) > len(found.front):
            keys.append(Line2D([], [], ls="", marker=".", color="0.75", label="Off the front"))
        keys += [
            Line2D([], [], label=row["baseline"], **_baseline_look(found, row))
            for row in found.baselines
        ]
        columns = 2 if across == 1 else 5
        figure.legend(handles=keys, loc="outside lower center", ncols=columns, frameon=False)
        for suffix in ("png", "pdf"):
            with atomic_write(found.run.path / f"front.{suffix}") as partial:
                figure.savefig(partial, format=suffix, dpi=300)
            figure.set_layout_engine("none")  # Laying it out once is enough, and half the time.


def _panel(axes: Axes, found: Findings, metric: Objective, looks: dict[str, dict]) -> None:
    def points(rows: list[Row]) -> tuple[list[float], list[float]]:
        return [row[found.cost.column] for row in rows], [row[column] for row in rows]

    column = found.column(metric)
    scores = numbers(found.done, column)
    axes.plot(
        numbers(found.done, found.cost.column), scores, ls="", marker=".", ms=3, mew=0, color="0.75"
    )
    axes.step(*points(_frontier(found, metric)), where="post", color="0.25", lw=0.8)
    few = len(found.front) <= MOST_ERROR_BARS
    for head, look in looks.items():
        rows = [row for row in found.front if row["head"] == head]
        axes.plot(
            *points(rows), ls="", ms=4.5 if few else 3, mec="white", mew=0.4, zorder=3, **look
        )
        rows = [row for row in rows if few and row.get(f"{metric.column}_low") is not None]
        lows, highs = ([row[f"{metric.column}_{end}"] for row in rows] for end in ("low", "high"))
        axes.vlines(points(rows)[0], lows, highs, color=look["color"], lw=0.6, alpha=0.5)
    for row in (row for row in found.baselines if row[column] is not None):
        look = _baseline_look(found, row)
        if "marker" in look:
            axes.plot(*points([row]), **look)
        else:
            axes.axhline(row[column], **look)
    part = "Validation" if found.run.judged_on == "val" else "Test"
    axes.set(xscale="log", xlabel=title(found.cost.name), ylabel=f"{part} {title(metric.name)}")
    if not np.nan_to_num(scores).any():  # Else the axis would be centred on 0.
        axes.set_ylim(-0.02, 1)
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5)))
    axes.xaxis.set_major_formatter(FuncFormatter(_tick))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid(color="0.92", lw=0.5)


def _frontier(found: Findings, metric: Objective) -> list[Row]:
    """The best completed trial on one metric at each cost, from the lowest to the highest."""
    cost = found.cost.column
    steps = nondominated(found.done, [metric, found.cost]).sort_by(cost).to_pylist()
    steps = [row for row in steps if None not in (row[metric.column], row[cost])]
    highest = float(np.nanmax(numbers(found.done, cost), initial=0))
    return steps + [row | {cost: highest} for row in steps[-1:]]


def _baseline_look(found: Findings, row: Row) -> dict:
    """A star where its cost is known, and else a level line."""
    place = -1 - row["trial_id"]
    if row.get(found.cost.column):
        return {"ls": "", "marker": "*", "ms": 7, "color": COLOURS[-1 - place % len(COLOURS)]}
    return {"ls": DASHES[place % len(DASHES)], "lw": 0.8, "color": "0.45"}


def _tick(value: float, _position: int) -> str:
    return f"{value / 1e6:g}M" if value >= 1e5 else f"{value:.3g}" if value < 100 else f"{value:g}"
