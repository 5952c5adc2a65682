"""A run's scores laid out as in the papers: validation / test pairs, a table per input size."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import pyarrow as pa

from search.results.columns import model_keys, varying_keys
from search.results.folder import Run
from search.results.naming import backbone_title, head_title, plain, title
from search.results.objectives import Objective
from search.results.query import identifier, scan
from spaces.candidate import size_title
from spaces.catalog.metrics import PAPER_SCRIPT, STANDARD
from spaces.errors import UserError

PARTS = ("val", "test")
SIZES = ("resolution", "scale")
Row = dict[str, Any]
Text = Callable[[str], str]


@dataclass(frozen=True)
class PaperTable:
    """`rows` hold numbers, with fractions as percentages. `keys` tell the models apart."""

    rows: list[Row]
    keys: list[str]
    metrics: list[Objective]
    deviation: str


def paper_table(
    run: Run, trials: pa.Table, metrics: Sequence[Objective], deviation: str | None = None
) -> PaperTable:
    """`deviation` is over `folds`, over `images` or `none`; by default, folds if there are any."""
    has_folds = any(f"val_{metric.name}_std" in trials.column_names for metric in metrics)
    deviation = deviation or ("folds" if has_folds else "none")
    if deviation == "folds" and not has_folds:
        raise UserError("This run was made without --folds. Use --deviation images.")
    keys = ["head", "backbone", *varying_keys(trials)]
    keys = [key for key in dict.fromkeys(keys) if key not in SIZES]
    over_images = _image_deviations(run, metrics) if deviation == "images" else {}

    rows = []
    sizes = [key for key in model_keys(trials) if key in SIZES]
    order = [(key, "ascending") for key in (*SIZES, *keys, "trial_id")]
    for trial in trials.sort_by(order).to_pylist():
        row = {key: trial[key] for key in ("trial_id", *sizes, *keys)}
        row |= {
            "head": head_title(row["head"]),
            "backbone": backbone_title(row["backbone"]) or None,
        }
        for metric in metrics:
            for part in PARTS:
                column = f"{part}_{metric.name}"
                row[column] = _scaled(trial[column], metric)
                if deviation == "folds":
                    row[f"{column}_std"] = _scaled(trial[f"{column}_std"], metric)
                elif deviation == "images":
                    spreads = over_images.get((trial["trial_id"], part), {})
                    row[f"{column}_std"] = _scaled(spreads.get(metric.name), metric)
        rows.append(row | {cost: trial[cost] for cost in ("gflops", "latency_ms")})
    if not any(row["backbone"] for row in rows):
        keys.remove("backbone")
    return PaperTable(rows, keys, list(metrics), deviation)


def as_markdown(table: PaperTable) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_|<>\[\]&$])", r"\\\1", text)

    blocks = []
    for caption, header, body in _layout(table, escape, "**{}**".format, "±"):
        rule = [":--"] * len(table.keys) + ["--:"] * (len(header) - len(table.keys))
        lines = (f"| {' | '.join(cells)} |" for cells in (header, rule, *body))
        blocks.append("\n".join([caption, "", *lines]))
    return "\n\n".join(blocks)


def as_latex(table: PaperTable) -> str:
    """Floats that need the booktabs and graphicx packages."""
    words = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum"}
    words |= {"<": "less", ">": "greater", "|": "bar"}

    def escape(text: str) -> str:
        return re.sub(
            r"[\\~^<>|&%$#_{}]",
            lambda sign: rf"\text{words[sign[0]]}{{}}" if sign[0] in words else rf"\{sign[0]}",
            text,
        )

    blocks = []
    for caption, header, body in _layout(table, escape, r"\textbf{{{}}}".format, r"$\pm$"):
        columns = "l" * len(table.keys) + "r" * (len(header) - len(table.keys))
        top, *lines = (" & ".join(cells) + r" \\" for cells in (header, *body))
        opening = [r"\begin{table*}", rf"\caption{{{caption}}}", r"\resizebox{\linewidth}{!}{%"]
        tabular = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", top, r"\midrule", *lines]
        closing = [r"\bottomrule", r"\end{tabular}}", r"\end{table*}"]
        blocks.append("\n".join(opening + tabular + closing))
    return "\n\n".join(blocks)


def _layout(
    table: PaperTable, escape: Text, bold: Text, plus_minus: str
) -> Iterator[tuple[str, list[str], list[list[str]]]]:
    """Each input size's caption, header and cells."""
    header = [title(key) for key in table.keys]
    header += [title(m.name) + (" (%)" if _is_fraction(m) else "") for m in table.metrics]
    header += [title("gflops"), title("latency_ms"), "Trial"]
    spread = "" if table.deviation == "none" else f", mean and deviation over {table.deviation}"

    def score(row: Row, part: str, metric: Objective) -> str:
        mean, std = row[f"{part}_{metric.name}"], row.get(f"{part}_{metric.name}_std")
        if mean is None:
            return "-"
        digits = 1 if _is_fraction(metric) else 2
        return f"{mean:.{digits}f}" + ("" if std is None else f" {plus_minus} {std:.{digits}f}")

    for (side, scale), group in groupby(table.rows, lambda row: [*map(row.get, SIZES)]):
        rows = list(group)
        body = [[escape(plain(row[key])) for key in table.keys] for row in rows]
        for metric in table.metrics:
            values = (row[metric.column] for row in rows if row[metric.column] is not None)
            best = (max if metric.maximise else min)(values, default="none")
            for cells, row in zip(body, rows, strict=True):
                val, test = (score(row, part, metric) for part in PARTS)
                cells.append(f"{bold(val) if row[metric.column] == best else val} / {test}")
        for cells, row in zip(body, rows, strict=True):
            cells += [plain(row[key]) for key in ("gflops", "latency_ms", "trial_id")]
        size = f"{side} x {side}" if side else size_title(scale)
        caption = f"Scores at {size} (validation / test{spread}); best validation in bold."
        yield caption, [escape(name) for name in header], body


def _is_fraction(metric: Objective) -> bool:
    return metric.maximise and metric.name in STANDARD + PAPER_SCRIPT


def _scaled(value: float | None, metric: Objective) -> float | None:
    return value if value is None or not _is_fraction(metric) else 100 * value


def _image_deviations(run: Run, metrics: Sequence[Objective]) -> dict[tuple[int, str], Row]:
    names = (identifier(metric.name) for metric in metrics)
    columns = ", ".join(f"stddev_samp({name}) AS {name}" for name in names)
    table = scan(
        run.path, f"SELECT trial_id, split, {columns} FROM images GROUP BY trial_id, split"
    )
    return {(row["trial_id"], row["split"]): row for row in table.to_pylist()}
