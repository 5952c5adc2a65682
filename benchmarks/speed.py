"""Times each feature, beside its baseline where it has one. Run it on an idle machine.

python -m benchmarks.speed [PART ...]

Each part runs in a process of its own, on one thread, with an empty cache.
"""

import importlib
import multiprocessing
import os
import pkgutil
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click

from benchmarks import parts
from benchmarks.parts.timing import CPU_TIME
from search.cli.output import format_option, print_rows, say

PARTS = [module.name for module in pkgutil.iter_modules(parts.__path__) if module.name != "timing"]


def measure(part: str) -> list[dict]:
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SEGFRONT_CACHE"] = str(Path(scratch, "cache"))
        for timing in importlib.import_module(f"benchmarks.parts.{part}").measure(Path(scratch)):
            so_far = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            rows.append(
                {
                    "feature": timing.feature,
                    "input": timing.input,
                    "seconds": timing.seconds,
                    "peak_mb": round(timing.peak_mb or so_far),
                    "speed_up": timing.baseline_seconds
                    and timing.baseline_seconds / timing.seconds,
                    "baseline": timing.baseline or None,
                }
            )
    return rows


@click.command(help=__doc__)
@click.argument("chosen", nargs=-1, type=click.Choice(PARTS))
@click.option("--cpu-time", is_flag=True, help="For a busy machine. Not for engine and slots.")
@format_option
def main(chosen: tuple[str, ...], cpu_time: bool, output_format: str) -> None:
    os.environ[CPU_TIME] = "1" if cpu_time else ""
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    rows = []
    for part in chosen or PARTS:
        say(f"Timing {part}.")
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            rows += pool.submit(measure, part).result()
    print_rows(rows, output_format)


if __name__ == "__main__":
    main()
