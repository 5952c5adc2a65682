"""The commands that read a run, timed as a user starts them."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.parts.timing import Timing, best_of
from benchmarks.synthetic_run import add_pictures, write_run

COMMANDS = {
    "front": [],
    "pick": ["--max-gflops", "5"],
    "query": ["SELECT head, avg(iou) FROM images JOIN trials USING (trial_id) GROUP BY head"],
    "table": [],
    "report": [],
}


def measure(folder: Path) -> Iterator[Timing]:
    for trials, pairs in ((100, 100), (10_000, 1_000)):
        run = write_run(folder / f"run_{trials}", trials, pairs)
        add_pictures(run, size=128)
        for name, arguments in COMMANDS.items():
            command = [sys.executable, "-m", "search", name, str(run), *arguments]
            start = partial(subprocess.run, command, check=True, capture_output=True)
            seconds = best_of(start, repeats=1 if name == "report" else 3)
            yield Timing(name, f"{trials:,} trials, {pairs:,} pairs", seconds)
