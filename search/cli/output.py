"""Printing data to stdout as a table, JSON or CSV, and progress to stderr."""

import csv
import json
import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import click

from search.terminal import Row, cell_text, is_numeric, printable, printable_lines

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
    click.echo(printable_lines(message), err=True)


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
            click.echo(f"{key:<{width}}  {cell_text(value)}")


def _padded(rows: Sequence[Row], column: str) -> list[str]:
    """A column's heading, rule and cells, all of one width on a terminal."""
    from rich.cells import cell_len

    texts = [printable(column), *(cell_text(row[column]) for row in rows)]
    widths = [len(text) if text.isascii() else cell_len(text) for text in texts]
    widest = max(widths)
    pad = str.rjust if is_numeric(rows, column) else str.ljust
    heading, *cells = (pad(t, widest + len(t) - w) for t, w in zip(texts, widths, strict=True))
    return [heading, "-" * widest, *cells]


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
