"""Start-up to the first trained step, and writing the Parquet files of a long run."""

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import optuna

from benchmarks.parts.timing import Timing, best_of
from search.engine.brief import prepare
from search.engine.ledger import Ledger, Progress, Trial
from search.engine.request import read_request
from search.engine.tables import Tables
from trainables.data.demo import write_demo
from trainables.models.flops import Cost

SPACE = "extends: full\npretrained: false\nbatch_size: 2\n"


def start_up(folder: Path, out: Path) -> float:
    """`--save-every` cuts the first rung after one step, and its checkpoint shows that."""
    options = ["--data", folder / "data", "--space", folder / "space.yaml", "--out", out]
    command = [sys.executable, "-m", "search.run", *options, "--save-every", "0.001s"]
    started = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as search:
        while not any(out.glob("checkpoints/*")):
            if search.poll() is not None:
                raise RuntimeError(f"The search in {out} ended early.")
            time.sleep(0.05)
        seconds = time.perf_counter() - started
        search.terminate()
    return seconds


def long_run(folder: Path, trials: int) -> Timing:
    options = {"data": folder / "data", "space": "demo", "out": folder / f"long{trials}"}
    brief = prepare(read_request(options), lambda _: None)
    brief.out.mkdir()
    ledger, rng, task = Ledger(brief.out), np.random.default_rng(0), brief.task
    names = [f"{split}_{name}" for split in ("val", "test") for name in task.metrics]
    sizes = {"val": len(task.folds[0].val), "test": len(task.test)}
    scores = {split: Trial.packed(rng.random((n, len(task.metrics)))) for split, n in sizes.items()}
    for trial_id in range(trials):
        curve = [{"epoch": epoch, "val_loss": rng.random()} for epoch in range(1, 21)]
        result = {"columns": dict(zip(names, rng.random(len(names)), strict=True)), **scores}
        cost, progress = Cost(rng.random(), 1, 1), Progress(20, 20, curve=curve)
        params = brief.space.complete({})
        ledger.trials.append(Trial(trial_id, params, cost, progress, "completed", result))
    ledger.changed.update(range(trials))
    tables = Tables(brief, ledger)
    tables.publish()

    def one_more() -> None:
        ledger.trials.append(Trial(len(ledger.trials), params, cost, progress, "completed", result))
        ledger.changed.add(len(ledger.trials) - 1)
        tables.publish()

    return Timing("Parquet files, one more trial", f"{trials:,} trials", best_of(one_more))


def measure(folder: Path) -> Iterator[Timing]:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    write_demo(folder / "data", 150, 512, 5)
    (folder / "space.yaml").write_text(SPACE)
    for cache in ("cold", "warm"):
        name = f"the full space, 150 photos, {cache} cache"
        yield Timing("start-up to the first step", name, start_up(folder, folder / cache))
    for trials in (100, 10_000):
        yield long_run(folder, trials)
