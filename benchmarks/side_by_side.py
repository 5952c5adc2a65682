"""How soon does segfront reach the hypervolume with which the stock tools end?

python -m benchmarks.side_by_side --data DIR --seeds 3 --out FOLDER

For each seed the rival runs first. segfront then gets `--share` of the rival's time. Each starts
from an empty cache. Finished runs in FOLDER are reused.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import numpy as np

from search.cli.output import print_rows
from search.pareto.fronts import unit_hypervolume, unit_scaled
from search.results.columns import completed
from search.results.folder import load_run
from search.results.intervals import objective_noise

SPACE = Path(__file__).with_suffix(".yaml")


def points(rows: list[dict], qualities: list[str]) -> np.ndarray:
    """A row for each trial: its time, then its objectives, all to be maximised."""
    return np.array(
        [[r["seconds"], *(r[name] for name in qualities), -np.log(r["gflops"])] for r in rows]
    )


def compare(stock: dict, run: Path) -> dict:
    """Objectives are scaled over both runs' trials, with the noise that our run's images show."""
    qualities = stock["objectives"][:-1]
    ours_run = load_run(run)
    done = completed(ours_run.trials)
    noise = objective_noise(ours_run, done, ours_run.objectives(stock["objectives"]))
    rows = [
        {name: row[f"val_{name}"] for name in qualities}
        | {"gflops": row["gflops"], "seconds": row["finished_seconds"]}
        for row in done.to_pylist()
    ]
    theirs, ours = points(stock["trials"], qualities), points(rows, qualities)
    both = np.vstack([theirs, ours])[:, 1:]

    def volume(trials: np.ndarray) -> float:
        return unit_hypervolume(unit_scaled(trials[:, 1:], both, noise))

    goal, stock_seconds = volume(theirs), theirs[:, 0].max()
    moments = np.sort(ours[:, 0])
    reached = next((t for t in moments if volume(ours[ours[:, 0] <= t]) >= goal), None)
    return {
        "stock_seconds": stock_seconds,
        "reached_seconds": reached,
        "share_of_time": reached and reached / stock_seconds,
        "our_seconds": moments[-1],
        "final_volume_ratio": volume(ours) / goal,
    }


@click.command(help=__doc__)
@click.option("--data", required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--foreground", default="all", help="As for a run.")
@click.option("--minutes", default=14.0, help="The rival's time.")
@click.option("--seeds", default=3)
@click.option("--share", default=0.25)
@click.option("--out", required=True, type=click.Path(path_type=Path))
def main(data: Path, foreground: str, minutes: float, seeds: int, share: float, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    rows = []
    for seed in range(seeds):
        stock_file, run = out / f"stock-{seed}.json", out / f"segfront-{seed}"

        def call(module: str, *options: object, seed: int = seed) -> None:
            common = ("--data", data, "--foreground", foreground, "--space", SPACE, "--seed", seed)
            command = [sys.executable, "-m", module, *map(str, (*common, *options))]
            with tempfile.TemporaryDirectory() as cache:
                environment = os.environ | {"SEGFRONT_CACHE": cache}
                subprocess.run(command, check=True, stdout=sys.stderr, env=environment)

        if not stock_file.exists():
            call("benchmarks.stock", "--minutes", minutes, "--out", stock_file)
        stock = json.loads(stock_file.read_text())
        if not (run / "report.html").exists():
            seconds = share * max(trial["seconds"] for trial in stock["trials"])
            call("search.run", "--time", f"{seconds:.0f}s", "--out", run)
        rows.append({"seed": seed, **compare(stock, run)})
    print_rows(rows, "table")


if __name__ == "__main__":
    main()
