"""The share of a whole search that its slots spend in bare steps and validation forward passes."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from benchmarks.parts.timing import Timing
from search.driver.session import search
from search.driver.view import ProgressView
from trainables.data.demo import write_demo
from trainables.training.work import Rung, RungResult, Task

PHOTOS, SIDE, TIME = 200, 512, "150s"


@dataclass(frozen=True)
class Clocked:
    """The real training, which adds a line to `path` for each rung."""

    path: Path

    def __call__(self, task: Task, rung: Rung) -> RungResult:
        import torch

        from trainables.models.network import Network
        from trainables.training.rung import train_rung
        from trainables.training.step import TrainStep

        torch.set_num_threads(1)
        line = {"slot": os.getpid(), "start": time.time(), "bare": 0.0}

        def clocked(method: Callable, counts: Callable[[object], bool]) -> Callable:
            def timed(self: object, *arguments: object) -> object:
                started = time.perf_counter()
                result = method(self, *arguments)
                line["bare"] += (time.perf_counter() - started) * counts(self)
                return result

            return timed

        with (
            patch.object(TrainStep, "__call__", clocked(TrainStep.__call__, lambda _: True)),
            patch.object(Network, "forward", clocked(Network.forward, lambda n: not n.training)),
        ):
            outcome = train_rung(task, rung)
        with self.path.open("a") as file:
            print(json.dumps(line | {"end": time.time()}), file=file)
        return outcome


def measure(folder: Path) -> Iterator[Timing]:
    """Here the speed-up is the share."""
    write_demo(folder / "data", PHOTOS, SIDE, 11)
    space = folder / "space.yaml"
    space.write_text("extends: small\npretrained: false\nepochs: 12\n")
    options = {"data": folder / "data", "space": space, "time": TIME, "out": folder / "run"}
    options |= {"gpus_per_trial": 0, "cpus_per_worker": 1}
    started = time.time()
    search(options, ProgressView(sys.stderr, True), Clocked(folder / "rungs"))
    whole = time.time() - started
    rungs = [json.loads(line) for line in (folder / "rungs").read_text().splitlines()]
    bare, slots = sum(r["bare"] for r in rungs), len({r["slot"] for r in rungs})
    span = max(r["end"] for r in rungs) - min(r["start"] for r in rungs)
    name, baseline = f"the small space, {PHOTOS} photos, {TIME}", "bare steps and forward passes"
    yield Timing("slots, first rung to last", name, slots * span, baseline, bare)
    yield Timing("slots, with start-up and report", name, slots * whole, baseline, bare)
