"""The metrics and the losses."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

from benchmarks.parts.timing import Timing, best_of
from spaces.candidate import Candidate
from spaces.catalog.losses import LOSSES, TOPOLOGY_LOSSES
from spaces.catalog.metrics import PAPER_SCRIPT, STANDARD
from trainables.data.demo import draw_tree
from trainables.losses.terms import Loss, build_loss
from trainables.metrics.scoring import Truth, score
from trainables.metrics.thin import disk

OBJECTIVES = ("iou", "ts_iou", "cpr")


def measure(folder: Path) -> Iterator[Timing]:
    for side in (256, 1024, 2048):
        yield _objectives(f"a tree, {side} px", *_tree(side), 5)
    yield _objectives("a tree, 1024 px, thin width 11", *_tree(1024), 11)
    for side in (256, 1024, 2048):
        truth, prediction = _blobs(side)
        count = ndimage.label(truth, np.ones((3, 3)))[1]
        yield _objectives(f"{count:,} components, {side} px", truth, prediction, 5)

    for side in (256, 1024):
        mask, prediction = _tree(side)
        for name in STANDARD + PAPER_SCRIPT:
            scored = partial(score, Truth(mask), prediction, [name])
            scored()
            yield Timing(f"metric {name}", f"a tree, {side} px", best_of(scored))

    losses = {name: Candidate("unet", loss=name) for name in LOSSES}
    for name in TOPOLOGY_LOSSES[1:]:
        losses[f"bce_dice + {name}"] = Candidate("unet", topology_loss=name)
    for side in (128, 256):
        target = torch.from_numpy(_tree(side)[0]).float().repeat(8, 1, 1, 1)
        logits = torch.randn_like(target, requires_grad=True)
        for name, candidate in losses.items():
            step = partial(_forward_and_backward, build_loss(candidate), logits, target)
            yield Timing(f"loss {name}", f"8 x {side} px, with backward", best_of(step))


def _forward_and_backward(loss: Loss, logits: torch.Tensor, target: torch.Tensor) -> None:
    loss(logits, target, torch.ones_like(target), target).backward()


def _objectives(name: str, mask: np.ndarray, prediction: np.ndarray, width: int) -> Timing:
    """As in a search, our truth is prepared by the first call and then reused."""
    ours = partial(score, Truth(mask, None, width), prediction, OBJECTIVES)
    plain = partial(plain_objectives, mask, prediction, width)
    np.testing.assert_allclose(list(ours().values()), plain())
    return Timing("three objectives", name, best_of(ours, 9), "scipy.ndimage", best_of(plain))


def plain_objectives(truth: np.ndarray, prediction: np.ndarray, width: int) -> list[float]:
    """IoU, TS-IoU and CPR with scipy.ndimage, visiting only each component's own box."""

    def iou(a: np.ndarray, b: np.ndarray) -> float:
        return np.count_nonzero(a & b) / np.count_nonzero(a | b)

    def thin(mask: np.ndarray) -> np.ndarray:
        eroded = ndimage.binary_erosion(mask, disk(width), border_value=1)
        return mask & ~ndimage.binary_dilation(eroded, disk(width))

    true, count = ndimage.label(truth, np.ones((3, 3)))
    predicted, _ = ndimage.label(prediction, np.ones((3, 3)))
    areas, preserved = np.bincount(predicted.ravel()), 0
    for label, box in enumerate(ndimage.find_objects(true), 1):
        under = predicted[box][true[box] == label]
        matches, shared = np.unique(under[under > 0], return_counts=True)
        preserved += (shared / (len(under) + areas[matches] - shared) > 0.5).any()
    return [iou(truth, prediction), iou(thin(truth), thin(prediction)), preserved / count]


def _tree(side: int) -> tuple[np.ndarray, np.ndarray]:
    """A tree's mask, and a prediction that is shifted and has a few specks."""
    random = np.random.default_rng(0)
    mask = draw_tree(side, random)[1] > 0
    return mask, np.roll(mask, 1, axis=1) ^ (random.random(mask.shape) < 1e-4)


def _blobs(side: int) -> tuple[np.ndarray, np.ndarray]:
    noise = np.random.default_rng(0).normal(size=(2, side, side)).astype(np.float32)
    field, error = ndimage.gaussian_filter(noise, (0, 1.5, 1.5))
    return field > field.std(), field + 0.3 * error > field.std()
