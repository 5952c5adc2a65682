"""Printing data to stdout as a table, JSON or CSV, and progress to stderr."""

import csv
import json
import math
import re
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from rich.table import Table

Row = Mapping[str, Any]

format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "json", "csv"], case_sensitive=False),
    default="table",
    show_default=True,
    help="How to print the result.",
)


def say(message: str) -> None:
    """Print a line of progress or advice."""
    click.echo("\n".join(printable(line) for line in message.split("\n")), err=True)


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that a file name cannot drive a terminal."""
    if text.isprintable():
        return text
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def print_rows(rows: Sequence[Row], output_format: str, columns: Sequence[str] = ()) -> None:
    """Print `rows`. A table shows only `columns`, if given; JSON and CSV hold every key."""
    keys = list(rows[0] if rows else columns)
    if output_format == "json":
        # An object a line: indenting would take Python's slow encoder.
        lines = ",\n".join(f"  {_json(row)}" for row in rows)
        click.echo(f"[\n{lines}\n]" if rows else "[]")
    elif output_format == "csv":
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(map(_inert, keys))
        writer.writerows([_inert(row[key]) for key in keys] for row in rows)
    else:
        # Padded here because rich takes seconds over thousands of rows. No figure is cut short.
        padded = [_padded(rows, column) for column in columns or keys]
        click.echo("\n".join("  ".join(cells).rstrip() for cells in zip(*padded, strict=True)))


def print_record(record: Row, output_format: str) -> None:
    """Print one result: a JSON object, a CSV row, or a line for each key."""
    if output_format == "json":
        click.echo(_json(record, indent=2))
    elif output_format == "csv":
        print_rows([record], "csv")
    else:
        width = max(map(len, record))
        for key, value in record.items():
            click.echo(f"{key:<{width}}  {_cell(value)}")


def as_table(rows: Sequence[Row], columns: Sequence[str]) -> "Table":
    from rich import box
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in columns:
        numeric = _is_numeric(rows, column)
        table.add_column(Text(printable(column)), justify="right" if numeric else "left")
    for row in rows:
        table.add_row(*(Text(_cell(row[column])) for column in columns))
    return table


def _is_numeric(rows: Sequence[Row], column: str) -> bool:
    return any(isinstance(row[column], int | float) for row in rows)


def _padded(rows: Sequence[Row], column: str) -> list[str]:
    """A column's heading, rule and cells, all of one width on a terminal."""
    from rich.cells import cell_len

    texts = [printable(column), *(_cell(row[column]) for row in rows)]
    widths = [len(text) if text.isascii() else cell_len(text) for text in texts]
    widest = max(widths)
    pad = str.rjust if _is_numeric(rows, column) else str.ljust
    heading, *cells = (pad(t, widest + len(t) - w) for t, w in zip(texts, widths, strict=True))
    return [heading, "-" * widest, *cells]


def _cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.3g}" if 0 < abs(value) < 0.01 else f"{value:.3f}"
    return printable(str(value))


def _inert(value: Any) -> Any:
    """Spreadsheets run a cell that starts like a formula; a leading quote keeps it text."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def _json(data: Any, indent: int | None = None) -> str:
    try:
        return json.dumps(data, indent=indent, default=str, allow_nan=False)
    except ValueError:  # Rare, and walking every value first would double the time.
        return json.dumps(_finite(data), indent=indent, default=str)


def _finite(data: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(data, Mapping):
        return {key: _finite(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_finite(value) for value in data]
    return None if isinstance(data, float) and not math.isfinite(data) else data
