"""What a piece of training is given, and what it gives back. No torch."""

from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from spaces.candidate import Candidate
from trainables.data.cache import Arrays
from trainables.metrics.scoring import Scores, Truth


@dataclass(frozen=True)
class Fold:
    train: np.ndarray
    val: np.ndarray


@dataclass(frozen=True)
class Task:
    """What every trial of a run shares. Images are indices into `arrays`."""

    arrays: Arrays
    folds: tuple[Fold, ...]
    test: np.ndarray
    metrics: tuple[str, ...]
    rung_metrics: tuple[str, ...]
    thin_width: int = 5
    own_grid: bool = False  # Score at the trial's resolution, not on the common grid.
    seed: int = 0
    foreground_share: float = 0.5  # Of the training masks.
    _truths: dict[tuple[int, int | None], Truth] = field(default_factory=dict, init=False)

    def truth(self, index: int, resolution: int | None = None) -> Truth:
        """On the common grid, or at `resolution`. A worker prepares each only once."""
        if (index, resolution) not in self._truths:
            if resolution is None:
                foreground, ignored = self.arrays.truth(index)
            else:
                covered = self.arrays.masks(resolution)[index] > 127
                foreground, ignored = covered[..., 0], ~covered[..., 1]
            self._truths[index, resolution] = Truth(foreground, ignored, self.thin_width)
        return self._truths[index, resolution]

    def steps_per_epoch(self, batch_size: int, fold: int = 0) -> int:
        return max(1, len(self.folds[fold].train) // batch_size)


@dataclass(frozen=True)
class Rung:
    """Train `candidate` from the checkpoint `source` up to `stop_epoch`, and write `target`.

    `target` is a checkpoint, or the model if the trial ends. After `seconds` the rung is cut
    short at the next step, so that its work is saved.
    """

    trial_id: int
    candidate: Candidate
    stop_epoch: int
    source: Path | None
    target: Path
    seconds: float = inf
    micro_batches: int = 1
    score_every_epoch: bool = False


@dataclass(frozen=True)
class Final:
    """A finished trial. `columns` has its val_ and test_ figures."""

    columns: Scores
    # For "val" (each fold's images in turn) and "test": images x metrics, NaN where not defined.
    image_scores: dict[str, np.ndarray]
    seconds: float = 0.0  # That the scoring took.


@dataclass(frozen=True)
class Outcome:
    trained: int  # Whole epochs of the first fold.
    seconds: float
    curve: list[dict[str, Any]] = field(default_factory=list)  # A row for each new epoch.
    final: Final | None = None
    micro_batches: int = 1
    gpu_mb: float | None = None  # The device's size.
