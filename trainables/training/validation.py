"""Scoring a model in training: its loss, a smooth signal, and the metrics on the common grid."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from spaces.errors import SegfrontError
from trainables.data.photos.resize import to_grid
from trainables.inference.tiles import photo_logits
from trainables.losses.terms import build_loss
from trainables.metrics.scoring import Scores, Truth, score
from trainables.metrics.thresholds import best_threshold, iou_curve, logit, recall_curve
from trainables.models.saved import load_saved
from trainables.parallel import threaded_map
from trainables.training.batch_norm import recalibrated, window
from trainables.training.trainer import Trainer

LOGIT_BINS = 128
LOGIT_LIMIT = 16
PROBE_SIDE, PROBE_TOLERANCE = 256, 1e-3  # The tolerance is relative, and covers float32's rounding.

Result = TypeVar("Result")


@dataclass(frozen=True)
class Validation:
    loss: float
    # IoU over all pixels at the best threshold. It moves from the first steps on, and unlike the
    # loss it can be compared between loss weights and resolutions.
    swept_iou: float
    images: list[Scores]


def validate(trainer: Trainer, names: Sequence[str]) -> Validation:
    """The figures of one epoch. `images` has the metrics `names` for the fold's fixed part.

    Squares are cheap, so their loss is that of all the validation photos.
    """
    fold = trainer.task.folds[trainer.state.fold]
    scored = trainer.task.validation_subset(fold.val)
    indices = scored if trainer.candidate.scale else fold.val
    loss_of, device = build_loss(trainer.candidate), trainer.group.device
    loss = torch.zeros((), device=device, dtype=torch.float64)
    shares = torch.zeros(2, LOGIT_BINS, device=device, dtype=torch.float64)

    def accumulated() -> Iterator[tuple[np.ndarray, Tensor]]:
        for chunk, logits in _predictions(trainer, indices, exact=False):
            target, valid, skeleton = trainer.batches.truth(chunk)
            loss.add_(loss_of(logits[:, None], target, valid, skeleton) * len(chunk))
            true = target * valid
            bins = (logits.nan_to_num() + LOGIT_LIMIT) * (LOGIT_BINS / 2 / LOGIT_LIMIT)
            bins = bins.clamp_(0, LOGIT_BINS - 1).long().flatten()
            shares[0].scatter_add_(0, bins, true.flatten().double())
            shares[1].scatter_add_(0, bins, (valid - true).flatten().double())
            if names:
                kept = np.isin(chunk, scored)
                yield chunk[kept], logits[torch.from_numpy(kept)]

    level = logit(trainer.task.threshold or 0.5)
    images = _on_grid(trainer, accumulated(), lambda truth, grid: score(truth, grid > level, names))
    mean_loss = trainer.group.total(loss).item() / len(indices)
    hits, false_alarms = trainer.group.total(shares).flip(1).cumsum(1)
    swept_iou = (hits / (hits[-1] + false_alarms).clamp(min=1e-9)).max().item()
    return Validation(mean_loss, swept_iou, images)


def validate_recalibrated(trainer: Trainer, names: Sequence[str]) -> Validation:
    """`validate` for a trial that is halfway, with BatchNorm's statistics measured anew.

    Even those of the last steps are stale enough to halve an early IoU. The loss still uses them,
    since it chooses the best epoch, which must not depend on where its rungs end.
    """
    loss, batches = validate(trainer, ()).loss, trainer.calibration_batches(window(trainer.steps))
    with recalibrated(trainer.forward, batches, trainer.group.precision()):
        return replace(validate(trainer, names), loss=loss)


def choose_threshold(trainer: Trainer) -> float:
    """The run's, or else the one with the best IoU on the fold's fixed part."""
    task = trainer.task
    if task.threshold is not None:
        return task.threshold
    photos = task.validation_subset(task.folds[trainer.state.fold].val)
    predictions = _predictions(trainer, photos, exact=False)
    return best_threshold(
        _on_grid(trainer, predictions, lambda truth, grid: iou_curve(grid, truth))
    )


def score_images(
    trainer: Trainer, indices: np.ndarray, threshold: float
) -> tuple[list[Scores], list[float] | None]:
    """Every metric for each image, in float32 as in prediction, and the mean recall curve."""
    results = _on_grid(
        trainer,
        _predictions(trainer, indices, exact=True),
        lambda truth, grid: (
            score(truth, grid > logit(threshold), trainer.task.metrics),
            recall_curve(grid, truth),
        ),
    )
    curves = [curve for _, curve in results if curve is not None]
    return [scores for scores, _ in results], np.mean(curves, axis=0).tolist() if curves else None


def check_saved(trainer: Trainer, path: Path) -> None:
    """Raise unless the model in `path`, loaded as users load it, computes what was scored."""
    candidate, device = trainer.candidate, trainer.group.device
    photo = trainer.batches.photos[trainer.task.folds[0].val[0]]
    pixels = np.array(photo[None, :PROBE_SIDE, :PROBE_SIDE] if candidate.scale else photo[None])
    with trainer.group.precision(exact=True):
        scored, saved = (
            photo_logits(model.eval(), candidate, pixels, device)
            for model in (trainer.model, load_saved(path)[0].to(device))
        )
    gap = (scored - saved).abs().max().item()
    if gap > PROBE_TOLERANCE * (1 + scored.abs().max().item()):
        raise SegfrontError(
            f"The saved model's logits differ from those that were scored, by up to {gap:.3g}. "
            "A backbone of your own must keep all its state in parameters and persistent buffers."
        )


def _predictions(
    trainer: Trainer, indices: np.ndarray, exact: bool
) -> Iterator[tuple[np.ndarray, Tensor]]:
    """This rank's share of the batches, with their logits. They are the same for any ranks."""
    group, candidate = trainer.group, trainer.candidate
    size = 1 if candidate.scale else candidate.batch_size  # Only squares are all of one shape.
    chunks = [indices[start : start + size] for start in range(0, len(indices), size)]
    first, last = (len(chunks) * rank // group.size for rank in (group.rank, group.rank + 1))
    trainer.model.eval()
    for chunk in chunks[first:last]:
        pixels = np.stack([trainer.batches.photos[index] for index in chunk])
        pieces = np.array_split(pixels, min(group.size, len(chunk)))
        with group.precision(exact):
            logits = [
                photo_logits(trainer.forward, candidate, piece, group.device) for piece in pieces
            ]
        yield chunk, torch.cat(logits)


def _on_grid(
    trainer: Trainer,
    predictions: Iterable[tuple[np.ndarray, Tensor]],
    measure: Callable[[Truth, np.ndarray], Result],
) -> list[Result]:
    """`measure` of each photo's truth and logits on the scored grid, from all the ranks."""
    size = trainer.candidate.size if trainer.task.own_grid else None

    def measured(photo: tuple[int, np.ndarray]) -> Result:
        truth = trainer.task.truth(photo[0], size)
        return measure(truth, to_grid(photo[1], truth.shape))

    photos = (
        photo
        for chunk, logits in predictions
        for photo in zip(chunk.tolist(), logits.cpu().numpy(), strict=True)
    )
    return trainer.group.gather(list(threaded_map(measured, photos, torch.get_num_threads())))
