"""How good the default pick of each run is, and whether an objective of mere noise moves it.

python -m benchmarks.picks RUN [RUN ...]

Exits with 1 if a pick has under 90% of the best validation IoU, or if the noise moves it.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from search.cli.output import format_option, print_rows
from search.results.columns import completed, numbers
from search.results.folder import Run, load_run

DRAWS, LEAST_SHARE = 20, 0.9


def with_noise(run: Run, folder: Path, seed: int) -> Run:
    """A copy of `run` with one more objective, which scores each photo at random from 0 to 1."""
    (folder / "models").mkdir(parents=True)
    for trial in run.saved_trials():
        (folder / "models" / f"{trial}.safetensors").touch()
    shutil.copy(run.path / "split.parquet", folder)
    noise = np.random.default_rng(seed).random(len(run.images))
    pq.write_table(run.images.append_column("noise", pa.array(noise)), folder / "images.parquet")
    info = run.info | {"objectives": [*run.info["objectives"], "noise"]}
    info["metrics"] = run.info["metrics"] | {"noise": "max"}
    (folder / "run.yaml").write_text(yaml.safe_dump(info, sort_keys=False))
    sql = "SELECT trial_id, avg(noise) FROM images WHERE split = 'val' GROUP BY ALL"
    means = dict(tuple(row.values()) for row in load_run(folder).query(sql).to_pylist())
    column = pa.array(map(means.get, run.trials["trial_id"].to_pylist()), pa.float64())
    pq.write_table(run.trials.append_column("val_noise", column), folder / "trials.parquet")
    return load_run(folder)


def measure(run: Run) -> dict:
    pick, done = run.pick(), completed(run.trials)
    best = int(np.nanargmax(numbers(done, "val_iou")))
    with tempfile.TemporaryDirectory() as scratch:
        noisy = [with_noise(run, Path(scratch, str(s)), s).pick().trial_id for s in range(DRAWS)]
    return {
        "run": run.path.name,
        "completed": len(done),
        "pick": pick.trial_id,
        "val_iou": pick.row["val_iou"],
        "share_of_best": pick.row["val_iou"] / done["val_iou"][best].as_py(),
        "share_of_its_gflops": pick.row["gflops"] / done["gflops"][best].as_py(),
        "best_baseline": max((row["val_iou"] for row in run.baseline_rows()), default=None),
        "moved_by_noise": sum(trial != pick.trial_id for trial in noisy),
        "draws": DRAWS,
    }


@click.command(help=__doc__)
@click.argument("runs", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@format_option
def main(runs: tuple[Path, ...], output_format: str) -> None:
    rows = [measure(load_run(folder)) for folder in runs]
    print_rows(rows, output_format)
    sys.exit(any(row["share_of_best"] < LEAST_SHARE or row["moved_by_noise"] for row in rows))


if __name__ == "__main__":
    main()
