"""Scoring a model in training: its loss, a smooth signal, and the metrics on the common grid."""

import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from trainables.losses import build_loss
from trainables.metrics.grid import to_grid
from trainables.metrics.scoring import Scores, Truth, score
from trainables.metrics.thresholds import recall_curve
from trainables.training.batches import Batch
from trainables.training.loop import Loop
from trainables.training.norms import window

LOGIT_BINS = 128
LOGIT_LIMIT = 16


@dataclass(frozen=True)
class Validation:
    loss: float
    # IoU over all pixels at the best threshold. It moves from the first steps on, and unlike the
    # loss it can be compared between loss weights and resolutions.
    swept_iou: float
    images: list[Scores]


def validate(loop: Loop, indices: np.ndarray, names: Sequence[str], parts: int) -> Validation:
    """The figures of one epoch. `images` has the metrics `names`, if there are any."""
    loss_of, device = build_loss(loop.candidate), loop.group.device
    loss = torch.zeros((), device=device, dtype=torch.float64)
    shares = torch.zeros(2, LOGIT_BINS, device=device, dtype=torch.float64)
    images: list[Scores] = []
    for chunk, batch, logits in _predictions(loop, indices, parts, exact=False):
        loss += loss_of(logits, batch.target, batch.valid, batch.skeleton) * len(chunk)
        true = batch.target * batch.valid
        bins = (logits.nan_to_num() + LOGIT_LIMIT) * (LOGIT_BINS / 2 / LOGIT_LIMIT)
        bins = bins.clamp_(0, LOGIT_BINS - 1).long().flatten()
        shares[0].scatter_add_(0, bins, true.flatten().double())
        shares[1].scatter_add_(0, bins, (batch.valid - true).flatten().double())
        if names:
            images += [
                score(truth, grid > 0, names) for truth, grid in _on_grid(loop, chunk, logits)
            ]
    mean_loss = loop.group.total(loss).item() / len(indices)
    hits, false_alarms = loop.group.total(shares).flip(1).cumsum(1)
    swept_iou = (hits / (hits[-1] + false_alarms).clamp(min=1e-9)).max().item()
    return Validation(mean_loss, swept_iou, loop.group.gather(images))


def judge(loop: Loop, indices: np.ndarray, names: Sequence[str], parts: int) -> Validation:
    """`validate` for a trial that is halfway, with BatchNorm's statistics measured anew.

    Even those of the last steps are stale enough to halve an early IoU. The loss still uses them,
    since it chooses the best epoch, which must not depend on where a trial was judged.
    """
    loss, task, group = validate(loop, indices, (), parts).loss, loop.task, loop.group
    train = np.random.default_rng(task.seed).permutation(task.folds[loop.state.fold].train)
    pieces = (
        piece
        for rows in np.resize(train, (window(loop.steps), loop.candidate.batch_size))
        for piece in loop.batches.get(rows).images.tensor_split(parts * group.size)
    )
    with loop.norms.measured_on(pieces, group.precision()):
        return replace(validate(loop, indices, names, parts), loss=loss)


def score_images(
    loop: Loop, indices: np.ndarray, parts: int
) -> tuple[list[Scores], list[float] | None]:
    """Every metric for each image, in float32 as in prediction, and the mean recall curve."""
    images, curves = [], []
    for chunk, _, logits in _predictions(loop, indices, parts, exact=True):
        for truth, grid in _on_grid(loop, chunk, logits):
            images.append(score(truth, grid > 0, loop.task.metrics))
            if (curve := recall_curve(grid, truth)) is not None:
                curves.append(curve)
    curves = loop.group.gather(curves)
    return loop.group.gather(images), np.mean(curves, axis=0).tolist() if curves else None


@torch.no_grad()
def latency_ms(loop: Loop, image: int) -> float:
    """The median time of a float32 forward pass for one image, on the training device."""
    images, times = loop.batches.get(np.array([image])).images, []
    loop.model.eval()
    for _ in range(7):
        started = time.perf_counter()
        with loop.group.precision(exact=True):
            loop.model(images).cpu()
        times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times[2:])


def _predictions(
    loop: Loop, indices: np.ndarray, parts: int, exact: bool
) -> Iterator[tuple[np.ndarray, Batch, Tensor]]:
    """This rank's share of the batches. They are the same batches for any number of ranks."""
    group, size = loop.group, loop.candidate.batch_size
    chunks = [indices[start : start + size] for start in range(0, len(indices), size)]
    first, last = (len(chunks) * rank // group.size for rank in (group.rank, group.rank + 1))
    loop.model.eval()
    for chunk in chunks[first:last]:
        batch = loop.batches.get(chunk)
        with torch.no_grad(), group.precision(exact):
            pieces = batch.images.split(max(1, size // parts // group.size))
            logits = torch.cat([loop.model(piece) for piece in pieces]).float()
        yield chunk, batch, logits


def _on_grid(loop: Loop, chunk: np.ndarray, logits: Tensor) -> Iterator[tuple[Truth, np.ndarray]]:
    resolution = loop.candidate.resolution if loop.task.own_grid else None
    for index, own in zip(chunk, logits[:, 0].cpu().numpy(), strict=True):
        truth = loop.task.truth(int(index), resolution)
        yield truth, to_grid(own, truth.shape)
