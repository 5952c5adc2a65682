"""A stand-in for training, which leaves the engine as the only thing measured or tested."""

import json
import math
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from spaces.candidate import Candidate
from trainables.digests import BLANK, write_with_digest
from trainables.training.work import FinalScores, Rung, RungResult, Task


def quality(candidate: Candidate, epoch: int) -> float:
    """Rises with the epoch, the resolution and the width, and peaks at a rate of 1e-3."""
    size = math.log2(candidate.resolution / 16) + candidate.decoder_width
    miss = abs(math.log10(candidate.learning_rate) + 3)
    return (1 - 1 / (1 + size)) * math.exp(-miss) * (1 - 0.5 / (1 + epoch))


@dataclass(frozen=True)
class StandIn:
    """Takes `epoch_seconds` an epoch, and notes each rung in `log`, a line of JSON."""

    log: Path
    epoch_seconds: float = 0.0

    def __call__(self, task: Task, rung: Rung) -> RungResult:
        started, candidate = time.time(), rung.candidate
        first = int(load_file(rung.source)["epoch"][0]) if rung.source else 0
        time.sleep(self.epoch_seconds * (rung.stop_epoch - first))
        # An open-ended trial is one epoch, and goes on from all those of its parent.
        inherited = int(load_file(rung.parent)["epoch"][0]) if rung.parent else 0
        reached = inherited + rung.stop_epoch
        write_with_digest(rung.target, save({"epoch": np.array([reached])}, BLANK))
        names = ("swept_iou", *task.rung_metrics)
        curve = [
            {"epoch": epoch} | {f"val_{n}": quality(candidate, inherited + epoch) for n in names}
            for epoch in range(first + 1, rung.stop_epoch + 1)
        ]
        final = None
        if rung.stop_epoch == candidate.epochs:
            score = quality(candidate, reached)
            sizes = {"val": len(task.folds[0].val), "test": len(task.test)}
            final = FinalScores(
                {f"{split}_{name}": score for split in sizes for name in task.metrics},
                {split: np.full((size, len(task.metrics)), score) for split, size in sizes.items()},
            )
        entry = {"trial_id": rung.trial_id, "from": first, "to": rung.stop_epoch}
        with self.log.open("a") as log:
            log.write(json.dumps(entry | {"started": started, "ended": time.time()}) + "\n")
        seconds = (self.epoch_seconds or 1) * (rung.stop_epoch - first)
        steps = candidate.steps if candidate.increment else None
        return RungResult(rung.stop_epoch, seconds, curve, final, steps=steps)

    def rungs(self) -> list[dict]:
        return [json.loads(line) for line in self.log.read_text().splitlines()]
