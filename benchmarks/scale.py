"""The real engine on logical GPUs with stand-in trials: how busy are the slots, at what cost?

python -m benchmarks.scale --gpus 64 --trials 2000 --trial-seconds 20
"""

import sys
import tempfile
import threading
import time
from pathlib import Path

import click
import numpy as np
import psutil

from benchmarks.stand_in import StandIn
from search.cli.output import print_rows
from search.driver.session import search
from search.driver.view import ProgressView
from search.execution.launcher import private_settings
from trainables.data.demo import write_demo

EPOCHS = 27
SPACE = """
extends: demo
head: [unet, fpn]
backbone: mobilenetv3_small
resolution: [64, 128]
decoder_width: [0.25, 1]
learning_rate: {low: 1e-4, high: 1e-2, log: true}
batch_size: 2
"""
PARTS = 4


@click.command(help=__doc__)
@click.option("--gpus", default=64)
@click.option("--trials", default=2000)
@click.option("--trial-seconds", default=20.0, help="For a trial that trains to the end.")
@click.option("--sampler", default="pareto")
@click.option("--halving/--no-halving", default=True)
@click.option("--open-ended", is_flag=True, help="Trials inherit and train on, as in `auto`.")
def main(
    gpus: int, trials: int, trial_seconds: float, sampler: str, halving: bool, open_ended: bool
) -> None:
    import ray

    usage, done = [], threading.Event()

    def watch() -> None:
        while not done.wait(0.5):
            usage.append((time.time(), time.process_time(), psutil.Process().memory_info().rss))

    with tempfile.TemporaryDirectory() as scratch, private_settings() as home:
        folder = Path(scratch)
        write_demo(folder / "data", 40, 64, 0)
        length, epochs = ("increment: 100", 1) if open_ended else (f"epochs: {EPOCHS}", EPOCHS)
        (folder / "space.yaml").write_text(SPACE + length)
        stand_in = StandIn(folder / "rungs.jsonl", trial_seconds / epochs)
        options = {"data": folder / "data", "space": folder / "space.yaml", "out": folder / "run"}
        options |= {"trials": trials, "sampler": sampler, "halving": halving, "gpus_per_trial": 1}
        ray.init(
            "local", num_cpus=gpus, num_gpus=gpus, include_dashboard=False, _temp_dir=str(home)
        )
        threading.Thread(target=watch, daemon=True).start()
        try:
            search(options, ProgressView(sys.stderr, quiet=True), stand_in)
        finally:
            done.set()
            ray.shutdown()
        rungs = stand_in.rungs()

    starts, ends = np.array([(rung["started"], rung["ended"]) for rung in rungs]).T
    # The first two rounds start the actors, and after the last new trial the slots drain.
    born = np.sort([rung["started"] for rung in rungs if rung["from"] == 0])[2 * gpus :]
    clock, cpu, memory = np.array(usage).T
    rows = []
    for part in np.array_split(np.arange(len(born)), PARTS):
        begin, end = born[part[0]], born[part[-1]]
        busy = (np.clip(ends, begin, end) - np.clip(starts, begin, end)).sum()
        rows.append(
            {
                "trials": f"{part[0] + 2 * gpus}-{part[-1] + 2 * gpus}",
                "busy": busy / gpus / (end - begin),
                "slot_s_per_trial": busy / len(part),
                "driver_s_per_trial": np.ptp(np.interp([begin, end], clock, cpu)) / len(part),
                "driver_mb": round(np.interp(end, clock, memory) / 2**20),
            }
        )
    print_rows(rows, "table")


if __name__ == "__main__":
    main()
