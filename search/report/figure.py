"""The front as a PNG and a PDF, sized for the width of a paper's page."""

import math

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from search.report.findings import MOST_ERROR_BARS, ReportData, Row
from search.results.columns import numbers
from search.results.naming import head_title, title
from search.results.objectives import Objective
from trainables.files import atomic_write

# Okabe and Ito's colours. With the shapes, heads stay apart in greyscale too.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
SHAPES = "os^DvP<X>p"
STYLE: dict = {
    "font.size": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "text.parse_math": False,
}


def write_figure(found: ReportData) -> None:
    """Write `front.png` and `front.pdf` into the run's folder."""
    heads = dict.fromkeys(row["head"] for row in found.front)
    looks: dict[str, dict] = {
        head: {"color": COLOURS[index % len(COLOURS)], "marker": SHAPES[index % len(SHAPES)]}
        for index, head in enumerate(heads)
    }
    across = min(len(found.metrics), 3)
    down = math.ceil(len(found.metrics) / across)
    with matplotlib.rc_context(STYLE):
        figure = Figure((3.5 if across == 1 else 7.16, 2.3 * down + 0.4), layout="constrained")
        for index, metric in enumerate(found.metrics, 1):
            _panel(figure.add_subplot(down, across, index), found, metric, looks)
        keys = [Line2D([], [], ls="", ms=4, label=head_title(h), **looks[h]) for h in heads]
        keys.append(Line2D([], [], color="0.25", lw=0.8, label="Best at each cost"))
        if len(found.done) > len(found.front):
            keys.append(Line2D([], [], ls="", marker=".", color="0.75", label="Off the front"))
        columns = 3 if across == 1 else 6
        figure.legend(handles=keys, loc="outside lower center", ncols=columns, frameon=False)
        for suffix in ("png", "pdf"):
            with atomic_write(found.run.path / f"front.{suffix}") as partial:
                figure.savefig(partial, format=suffix, dpi=300)
            figure.set_layout_engine("none")  # Laying it out once is enough, and half the time.


def _panel(axes: Axes, found: ReportData, metric: Objective, looks: dict[str, dict]) -> None:
    def points(rows: list[Row]) -> tuple[list[float], list[float]]:
        return [row[found.cost.column] for row in rows], [row[metric.column] for row in rows]

    everything = (numbers(found.done, goal.column) for goal in (found.cost, metric))
    axes.plot(*everything, ls="", marker=".", ms=3, mew=0, color="0.75")
    axes.step(*points(found.frontier(metric)), where="post", color="0.25", lw=0.8)
    few = len(found.front) <= MOST_ERROR_BARS
    for head, look in looks.items():
        rows = [row for row in found.front if row["head"] == head]
        axes.plot(
            *points(rows), ls="", ms=4.5 if few else 3, mec="white", mew=0.4, zorder=3, **look
        )
        rows = [row for row in rows if few and row.get(f"{metric.column}_low") is not None]
        lows, highs = ([row[f"{metric.column}_{end}"] for row in rows] for end in ("low", "high"))
        axes.vlines(points(rows)[0], lows, highs, color=look["color"], lw=0.6, alpha=0.5)
    axes.set(xscale="log", xlabel=title(found.cost.name), ylabel=f"Validation {title(metric.name)}")
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5)))
    axes.xaxis.set_major_formatter(FuncFormatter(_tick))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid(color="0.92", lw=0.5)


def _tick(value: float, _position: int) -> str:
    return f"{value / 1e6:g}M" if value >= 1e5 else f"{value:.3g}" if value < 100 else f"{value:g}"
