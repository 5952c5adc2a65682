"""A default search against the stock tools: how soon, and at what FLOPs, does it match them?

python -m benchmarks.side_by_side --data DIR --seeds 3 --out FOLDER

For each seed `benchmarks.stock` runs first. segfront then gets `--share` of the time of its last
result. Each starts from an empty cache. Finished runs in FOLDER are reused.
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


def points(rows: list[dict], qualities: list[str]) -> np.ndarray:
    """A row for each trial: its time, then its objectives, all to be maximised."""
    return np.array(
        [[r["seconds"], *(r[name] for name in qualities), -np.log(r["gflops"])] for r in rows]
    )


def compare(stock: dict, run: Path) -> dict:
    """Objectives are scaled over both runs' trials, with the noise that our run's images show.

    `share_of_flops` is that of our cheapest model that has the stock search's best first metric.
    """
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
    best = theirs[theirs[:, 1].argmax()]
    as_good = ours[ours[:, 1] >= best[1]]
    return {
        "stock_trials": len(theirs),
        "stock_seconds": stock_seconds,
        "reached_seconds": reached,
        "share_of_time": reached and reached / stock_seconds,
        "stock_best": best[1],
        "stock_gflops": np.exp(-best[-1]),
        "our_best": ours[:, 1].max(),
        "share_of_flops": np.exp(best[-1] - as_good[:, -1].max()) if len(as_good) else None,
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
            common = ("--data", data, "--foreground", foreground, "--seed", seed)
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
