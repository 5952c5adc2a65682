"""The limits that `front` and `pick` share, and the file of a device's own timings."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

SUFFIXES = {"k": "e3", "m": "e6"}

latency_option = click.option(
    "--latency",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Your device's times and peak memory, from the script that `export --front` writes.",
)


def _count(text: str) -> float:
    suffix = SUFFIXES.get(text[-1:].lower())
    try:
        return float(text[:-1] + suffix if suffix else text)
    except ValueError:
        raise click.BadParameter(
            f"'{text}' is not a number such as 500000, 500k or 2.5M."
        ) from None


def limit_options(function: Callable[..., Any]) -> Callable[..., Any]:
    options = [
        click.option("--max-gflops", type=float, help="Most GFLOPs per image."),
        click.option("--max-params", type=_count, metavar="N", help="Most parameters, as 2.5M."),
        click.option("--max-latency-ms", type=float, help="Longest time for one photo."),
        click.option("--max-memory-mb", type=float, help="Most peak memory. Needs --latency."),
        click.option("--min-recall", type=float, help="Least validation recall, from 0 to 1."),
        latency_option,
    ]
    for option in reversed(options):
        function = option(function)
    return function
