"""A paper's table as cells, and as Markdown or LaTeX."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from search.results.naming import plain, score_text, short_count, title
from search.results.objectives import Objective
from search.results.paper.table import PARTS, SIZES, PaperTable, Row
from spaces.candidate import size_title
from spaces.catalog.metrics import SHARES

Text = Callable[[str], str]
_SHAPE = ("head", "backbone", "decoder_width", "depth")


@dataclass(frozen=True)
class Block:
    """One table. Its first `names` columns are text."""

    caption: str
    header: list[str]
    names: int
    models: list[list[str]]
    baselines: list[list[str]]


def as_markdown(table: PaperTable) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_|<>\[\]&$])", r"\\\1", text)

    texts = []
    for block in blocks(table, escape, "**{}**".format):
        rule = [":--"] * block.names + ["--:"] * (len(block.header) - block.names)
        rows = (block.header, rule, *block.models, *block.baselines)
        texts.append("\n".join([block.caption, "", *(f"| {' | '.join(row)} |" for row in rows)]))
    return "\n\n".join(texts)


def as_latex(table: PaperTable) -> str:
    """Floats that need the booktabs and graphicx packages."""
    words = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum"}
    words |= {"<": "less", ">": "greater", "|": "bar"}
    signs = {sign: rf"\text{word}{{}}" for sign, word in words.items()}
    signs |= {sign: rf"\{sign}" for sign in "&%$#_{}"}
    signs |= {"[": "{[}", "*": "{*}"}  # At the start of a row, LaTeX takes these for options.

    def escape(text: str) -> str:
        return "".join(signs.get(sign, sign) for sign in text)

    def lines(rows: list[list[str]]) -> list[str]:
        return [r"\midrule", *(" & ".join(row) + r" \\" for row in rows)] if rows else []

    texts = []
    for block in blocks(table, escape, r"\textbf{{{}}}".format, r"$\pm$"):
        columns = "l" * block.names + "r" * (len(block.header) - block.names)
        text = [r"\begin{table*}", rf"\caption{{{block.caption}}}", r"\resizebox{\linewidth}{!}{%"]
        text += [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", lines([block.header])[1]]
        text += [*lines(block.models), *lines(block.baselines)]
        texts.append("\n".join([*text, r"\bottomrule", r"\end{tabular}}", r"\end{table*}"]))
    return "\n\n".join(texts)


def blocks(table: PaperTable, escape: Text, bold: Text, plus_minus: str = "±") -> Iterator[Block]:
    """One block, or one for each input size where only equal sizes compare."""
    keys = _telling_keys(table)
    header = [title(key) for key in keys] + ["Input"] * (not table.by_size)
    names = len(header)
    header += [title(m.name) + (" (%)" if m.name in SHARES else "") for m in table.metrics]
    header += [title("gflops"), title("params"), title("latency_ms"), "Trial"]
    intervals = table.deviation == "none" and any(
        row[f"test_{metric.name}_low"] is not None for row in table.rows for metric in table.metrics
    )

    def score(row: Row, part: str, metric: Objective) -> str:
        column = f"{part}_{metric.name}"
        text = _number(row[column], metric)
        if (std := row.get(f"{column}_std")) is not None:
            return f"{text} {plus_minus} {_number(std, metric)}"
        if intervals and row.get(f"{column}_low") is not None:
            low, high = (_number(row[f"{column}_{end}"], metric) for end in ("low", "high"))
            return f"{text} [{low}, {high}]"
        return text

    def cells(row: Row, bests: list[str | None]) -> list[str]:
        own = [row["baseline"] or plain(row["head"]), *(plain(row[key]) for key in keys[1:])]
        own = [escape(text) for text in own + [_size(row) or "-"] * (not table.by_size)]
        for metric, best in zip(table.metrics, bests, strict=True):
            val, test = (score(row, part, metric) for part in PARTS)
            is_best = _number(row[metric.column], metric) == best
            own.append(f"{bold(val) if is_best else val} / {test}")
        costs = plain(row["gflops"]), short_count(row["params"]), plain(row["latency_ms"])
        return [*own, *costs, plain(row["trial_id"])]

    groups = defaultdict(list)
    for row in table.rows:
        groups[_size(row) or "the masks' own size" if table.by_size else ""].append(row)
    for size, rows in groups.items():
        bests = [_best(rows, metric) for metric in table.metrics]
        spread = f", mean and deviation over {table.deviation}" * (table.deviation != "none")
        spread += ", with the test score's 95% bootstrap interval" * intervals
        at = size and " at " + re.sub("(.*) px", r"\1 x \1", size)
        caption = f"Scores{at} (validation / test{spread}); best validation in bold."
        yield Block(
            escape(f"{caption} Latency is for one photo, {table.latency_source}."),
            list(map(escape, header)),
            names,
            [cells(row, bests) for row in rows if not row["baseline"]],
            [cells(row, bests) for row in rows if row["baseline"]],
        )


def _telling_keys(table: PaperTable) -> list[str]:
    """The keys of a model's shape, and those of its training that tell further rows apart."""
    models = [row for row in table.rows if not row["baseline"]]

    def kinds(keys: list[str]) -> int:
        return len({tuple(map(row.get, (*SIZES, *keys))) for row in models})

    kept = [key for key in _SHAPE if key in table.keys and any(row[key] for row in models)]
    for key in table.keys:
        # An open-ended trial's `steps` leave out its ancestors', so they would mislead.
        if key not in ("steps", "increment") and kinds([*kept, key]) > kinds(kept):
            kept.append(key)
    return kept


def _size(row: Row) -> str:
    size = row.get("resolution") or row.get("scale")
    return size_title(size) if size else ""


def _best(rows: list[Row], metric: Objective) -> str | None:
    """The best validation score as it is printed, unless every row has it."""
    values = [row[metric.column] for row in rows if row[metric.column] is not None]
    if len({_number(value, metric) for value in values}) < 2:
        return None
    return _number((max if metric.maximise else min)(values), metric)


def _number(value: float | None, metric: Objective) -> str:
    """The digits of `score_text`, so that a score reads the same here as elsewhere."""
    if value is None or metric.name not in SHARES:
        return score_text(value)
    return f"{100 * float(score_text(value / 100)):.1f}"
