"""The training losses.

A loss is a function of a few sums over the batch. Keeping the sums apart from that function lets
a batch that is spread over devices or micro-batches give the loss of the whole batch.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spaces.candidate import Candidate
from spaces.catalog.losses import LOSSES
from spaces.names import check_custom_name, lookup
from trainables.losses.soft_skeleton import soft_skeleton
from trainables.metrics import prepared

Loss = Callable[[Tensor, Tensor, Tensor, Tensor | None], Tensor]

# The epsilon of the branch paper's Eq. 3. With it, false alarms on empty masks still cost.
SMOOTH = 1.0


@dataclass(frozen=True)
class LossInputs:
    """Float32 tensors of shape (N, 1, H, W). `target` and `valid` are shares of a pixel."""

    logits: Tensor
    target: Tensor
    valid: Tensor
    skeleton: Tensor | None

    @cached_property
    def predicted(self) -> Tensor:
        """Probabilities, with ignored pixels as background."""
        return self.logits.sigmoid() * self.valid

    @cached_property
    def true(self) -> Tensor:
        return self.target * self.valid


@dataclass(frozen=True)
class Term:
    """`sums` adds up over the parts of a batch; `finish` makes the loss from the totals."""

    sums: Callable[[LossInputs], list[Tensor]]
    finish: Callable[..., Tensor]


def _bce_sums(batch: LossInputs) -> list[Tensor]:
    bce = functional.binary_cross_entropy_with_logits
    return [bce(batch.logits, batch.target, batch.valid, reduction="sum"), batch.valid.sum()]


def _mean(total: Tensor, weight: Tensor) -> Tensor:
    return total / weight.clamp(min=1e-6)


def _dice_sums(batch: LossInputs) -> list[Tensor]:
    return [(batch.predicted * batch.target).sum(), batch.predicted.sum() + batch.true.sum()]


def _dice(overlap: Tensor, both: Tensor) -> Tensor:
    return 1 - (2 * overlap + SMOOTH) / (both + SMOOTH)


def _cl_dice_sums(batch: LossInputs) -> list[Tensor]:
    predicted, true = soft_skeleton(batch.predicted), soft_skeleton(batch.true)
    return [
        (predicted * batch.true).sum(),
        predicted.sum(),
        (true * batch.predicted).sum(),
        true.sum(),
    ]


def _cl_dice(correct: Tensor, predicted: Tensor, found: Tensor, true: Tensor) -> Tensor:
    """Shit et al., CVPR 2021."""
    precision, recall = _share(correct, predicted), _share(found, true)
    return 1 - 2 * precision * recall / (precision + recall)


def _skeleton_recall_sums(batch: LossInputs) -> list[Tensor]:
    """Kirchhoff et al., ECCV 2024."""
    if batch.skeleton is None:
        raise ValueError("skeleton_recall needs the batch's tubed skeletons.")
    return [(batch.predicted * batch.skeleton).sum(), (batch.valid * batch.skeleton).sum()]


def _share(part: Tensor, whole: Tensor) -> Tensor:
    return (part + SMOOTH) / (whole + SMOOTH)


_TERMS = {
    "bce": Term(_bce_sums, _mean),
    "dice": Term(_dice_sums, _dice),
    "log_cosh_dice": Term(_dice_sums, lambda *sums: _dice(*sums).cosh().log()),
    "cl_dice": Term(_cl_dice_sums, _cl_dice),
    "skeleton_recall": Term(_skeleton_recall_sums, lambda *sums: 1 - _share(*sums)),
}
_BUILT_IN = (*LOSSES, *_TERMS)


def build_loss(candidate: Candidate, total: Callable[[Tensor], Tensor] = lambda sums: sums) -> Loss:
    """The candidate's `loss(logits, target, valid, skeleton)`, computed in float32.

    Each evaluation calls `total` once, with the vector of this part of the batch's sums, and
    expects the vector for the whole batch.
    """
    name = lookup("loss", candidate.loss, LOSSES)
    weights = {name: 1.0}
    if name == "bce_dice":
        weights = {"bce": 1 - candidate.dice_weight, "dice": candidate.dice_weight}
    if candidate.topology_loss != "none":
        weights[candidate.topology_loss] = candidate.topology_weight
    terms = [(_TERMS[term], weight) for term, weight in weights.items()]

    def loss(logits: Tensor, target: Tensor, valid: Tensor, skeleton: Tensor | None) -> Tensor:
        batch = LossInputs(logits.float(), target.float(), valid.float(), skeleton)
        sums = [torch.stack(term.sums(batch)) for term, _ in terms]
        totals = total(torch.cat(sums)).split([len(own) for own in sums])
        parts = zip(terms, totals, strict=True)
        return torch.stack([weight * term.finish(*own) for (term, weight), own in parts]).sum()

    return loss


def needs_skeleton(candidate: Candidate) -> bool:
    return candidate.topology_loss == "skeleton_recall"


def tubed_skeleton(mask: np.ndarray) -> np.ndarray:
    """The part of a boolean mask within two steps of its skeleton: Skeleton Recall's target."""
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    return cv2.dilate(prepared.skeleton(mask).view(np.uint8), cross, iterations=2).view(bool) & mask


def add_loss(name: str, function: Callable[[Tensor, Tensor, Tensor], Tensor]) -> None:
    check_custom_name("loss", name, _BUILT_IN)

    def sums(batch: LossInputs) -> list[Tensor]:
        mean, images = function(batch.logits, batch.target, batch.valid).mean(), len(batch.logits)
        return [mean * images, mean.new_full((), images)]

    _TERMS[name] = Term(sums, _mean)
    if name not in LOSSES:
        LOSSES.append(name)
