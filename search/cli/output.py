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
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def print_rows(rows: Sequence[Row], output_format: str, columns: Sequence[str] = ()) -> None:
    """Print `rows`. A table shows only `columns`, if given; JSON and CSV hold every key."""
    keys = list(rows[0] if rows else columns)
    if output_format == "json":
        _print_json(list(rows))
    elif output_format == "csv":
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(map(_inert, keys))
        writer.writerows([_inert(row[key]) for key in keys] for row in rows)
    else:
        from rich.console import Console

        # Wider than any terminal: a long row wraps there, and no figure is cut short.
        Console(width=10_000).print(as_table(rows, columns or keys))


def print_record(record: Row, output_format: str) -> None:
    """Print one result: a JSON object, a CSV row, or a line for each key."""
    if output_format == "json":
        _print_json(record)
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
        numeric = any(isinstance(row[column], int | float) for row in rows)
        table.add_column(Text(printable(column)), justify="right" if numeric else "left")
    for row in rows:
        table.add_row(*(Text(_cell(row[column])) for column in columns))
    return table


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


def _print_json(data: Any) -> None:
    click.echo(json.dumps(_finite(data), indent=2, default=str))


def _finite(data: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(data, Mapping):
        return {key: _finite(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_finite(value) for value in data]
    return None if isinstance(data, float) and not math.isfinite(data) else data
