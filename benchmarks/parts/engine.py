"""Start-up to the first trained step, and writing the Parquet files of a long run."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import optuna
import psutil

from benchmarks.parts.timing import Timing, best_of
from search.config.request import read_request
from search.config.run_config import prepare
from search.scheduling.trials import State, TrialStore
from search.store.tables import Tables
from trainables.data.demo import write_demo
from trainables.models.cost.flops import Cost
from trainables.training.work import FinalScores

SPACE = "extends: full\npretrained: false\nbatch_size: 2\n"


def start_up(name: str, out: Path, *options: object) -> Timing:
    """`--save-every` cuts the first rung after one step, and its checkpoint shows that.

    The memory is that of all the search's processes together, without mapped files.
    """
    command = [sys.executable, "-m", "search.run", *options, "--out", out, "--save-every", "0.001s"]
    started, peak = time.perf_counter(), 0
    with psutil.Popen(command, stderr=subprocess.DEVNULL) as search:
        while not any(out.glob("checkpoints/*")):
            if search.poll() is not None:
                raise RuntimeError(f"The search in {out} ended early.")
            with suppress(psutil.Error):
                memories = [own.memory_info() for own in (search, *search.children(recursive=True))]
                peak = max(peak, sum(memory.rss - memory.shared for memory in memories))
            time.sleep(0.2)
        seconds = time.perf_counter() - started
        search.terminate()
    return Timing("start-up to the first step", name, seconds, peak_mb=peak / 2**20)


def long_run(folder: Path, trials: int) -> Timing:
    options = {"data": folder / "data", "space": "demo", "out": folder / f"long{trials}"}
    config = prepare(read_request(options))
    config.out.mkdir()
    store, rng, task = TrialStore(), np.random.default_rng(0), config.task
    names = [f"{split}_{name}" for split in ("val", "test") for name in task.metrics]
    sizes = {"val": len(task.folds[0].val), "test": len(task.test)}
    scores = {split: rng.random((n, len(task.metrics))) for split, n in sizes.items()}
    tables, suggestion = Tables(config, store), optuna.trial.create_trial(value=0)

    def add() -> None:
        curve = [{"epoch": epoch, "val_loss": rng.random()} for epoch in range(1, 21)]
        final = FinalScores(dict(zip(names, rng.random(len(names)), strict=True)), scores)
        trial = store.add(suggestion, config.space.complete({}), Cost(rng.random(), 1, 1), 20)
        store.transition(trial.trial_id, State.TRAINING)
        store.transition(trial.trial_id, State.COMPLETED, final, trained=20, curve=curve)

    def one_more() -> None:
        add()
        tables.publish()

    for _ in range(trials):
        add()
    tables.publish()
    return Timing("Parquet files, one more trial", f"{trials:,} trials", best_of(one_more))


def measure(folder: Path) -> Iterator[Timing]:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    write_demo(folder / "data", 150, 512, 5)
    (folder / "space.yaml").write_text(SPACE)
    for cache in ("cold", "warm"):
        name = f"the full space, 150 photos, {cache} cache"
        yield start_up(
            name, folder / cache, "--data", folder / "data", "--space", folder / "space.yaml"
        )
    for trials in (100, 10_000):
        yield long_run(folder, trials)
