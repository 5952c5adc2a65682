"""A default search of ten times the usual data."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.parts.data import write_large_pairs
from benchmarks.parts.engine import start_up
from benchmarks.parts.timing import Timing

PHOTOS = 1_500


def measure(folder: Path) -> Iterator[Timing]:
    write_large_pairs(folder / "data", PHOTOS)
    for cache in ("cold", "warm"):
        name = f"{PHOTOS:,} photos of 12 MP, {cache} cache"
        yield start_up(name, folder / cache, "--data", folder / "data")
