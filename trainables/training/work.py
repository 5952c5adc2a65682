"""What a piece of training is given, and what it gives back. No torch."""

from dataclasses import dataclass, field
from math import ceil, inf, prod, sqrt
from pathlib import Path
from typing import Any

import numpy as np

from spaces.candidate import Candidate, Size
from trainables.data.cache.arrays import Arrays
from trainables.metrics.scoring import Scores, Truth

SUBSET_PIXELS = 16e6  # Of the validation photos that score a trial before its end.
KEPT_TRUTH_PIXELS = 500e6  # With its skeleton and other forms, a mask takes about a byte a pixel.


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
    photo_shape: tuple[int, int]  # Of the training set's median photo.
    thin_width: int = 5
    own_grid: bool = False  # Score at the trial's own size, not on the common grid.
    seed: int = 0
    foreground_share: float = 0.5  # Of the training masks.
    has_up: bool = True
    threshold: float | None = None  # None: each model gets the one that is best on validation.
    rewards_empty: bool = False  # See `Truth`.
    _truths: dict[tuple[int, Size | None], Truth] = field(default_factory=dict, init=False)

    def truth(self, index: int, size: Size | None = None) -> Truth:
        """On the common grid, or at `size`. A worker keeps as many prepared as it can afford."""
        if (truth := self._truths.get((index, size))) is not None:
            return truth
        if size is None:
            foreground, ignored = self.arrays.truth(index)
        else:
            covered = self.arrays.masks(size)[index] > 127
            foreground = covered[..., 0]
            ignored = ~covered[..., 1] if self.arrays.planes > 1 else None
        truth = Truth(foreground, ignored, self.thin_width, self.rewards_empty)
        if len(self._truths) * prod(truth.shape) < KEPT_TRUTH_PIXELS:
            self._truths[index, size] = truth
        return truth

    def validation_subset(self, val: np.ndarray) -> np.ndarray:
        """The validation photos that score every trial before its end: all, if they are small."""
        wanted = max(int(SUBSET_PIXELS / prod(self.photo_shape)), ceil(sqrt(len(val))))
        if wanted < len(val) and len(marked := self.arrays.with_foreground(val)):
            val = marked  # Empty masks tell little apart, and a small subset might hold only them.
        count = min(wanted, len(val))
        return val[np.arange(count) * len(val) // count]

    def steps_per_epoch(self, candidate: Candidate) -> int:
        return self.total_steps(candidate) // max(candidate.epochs, 1)

    def total_steps(self, candidate: Candidate, fold: int = 0) -> int:
        """An epoch of crops has as many pixels as the training photos have at their scale."""
        if candidate.steps is not None:
            return candidate.steps
        train = self.folds[fold].train
        images = len(train)
        if candidate.scale:
            pixels = self.arrays.resized(candidate.size)[train].prod(axis=1)
            images = int(np.maximum(pixels / candidate.side**2, 1).sum())
        return candidate.epochs * max(1, images // candidate.batch_size)


@dataclass(frozen=True)
class Rung:
    """Train `candidate` from the checkpoint `source` up to `stop_epoch`, and write `target`.

    `target` is a checkpoint, or the model if the trial ends. After `seconds` the rung is cut
    short at the next step, so that its work is saved.

    The last three fields are for a candidate with an `increment`. It starts from the model
    `parent`, if there is one. After `final_seconds` it ends with the steps that it has. If one of
    `rivals` is at least as good on each of its metrics, the model is saved but not scored in full.
    """

    trial_id: int
    candidate: Candidate
    stop_epoch: int
    source: Path | None
    target: Path
    seconds: float = inf
    micro_batches: int = 1
    score_every_epoch: bool = False
    latency_ms: float | None = None  # Of its network, if that is known.
    parent: Path | None = None
    final_seconds: float = inf
    rivals: tuple[dict[str, float], ...] = ()


@dataclass(frozen=True)
class FinalScores:
    """A finished trial. `columns` has its val_ and test_ figures."""

    columns: Scores
    # For "val" (each fold's images in turn) and "test": images x metrics, NaN where not defined.
    image_scores: dict[str, np.ndarray] = field(repr=False)  # Tune formats every result.
    seconds: float = 0.0  # That the scoring took.


@dataclass(frozen=True)
class RungResult:
    trained: int  # Whole epochs of the first fold.
    seconds: float
    curve: list[dict[str, Any]] = field(default_factory=list)  # A row for each new epoch.
    final: FinalScores | None = None
    validation_seconds: float = 0.0  # The part of `seconds` that went into scoring.
    steps: int | None = None  # Of a trial with an `increment`, once it has ended.
    gpu_mb: float | None = None  # The device's size.
    node: str = ""  # Ray's id of the node that trained it.
