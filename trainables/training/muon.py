"""Muon (Jordan et al., 2024): momentum, made orthogonal, for the weights that mix channels.

torch's own takes no convolutions, and its fifteen small products for each matrix cost a third of a
small network's step. Here, matrices of similar size are padded with zeros into one batch, which
leaves their singular vectors as they are.
"""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

MOMENTUM = 0.9
# Jordan's quintic Newton-Schulz iteration, which takes every singular value to about 1.
ITERATIONS, LINEAR, CUBIC, QUINTIC = 5, 3.4445, -4.775, 2.0315
# The root mean square of AdamW's usual update, so both share a learning rate (Liu et al., 2025).
UPDATE_RMS = 0.2
SMALLEST_BUCKET = 64  # Below this side, a product's time is mostly the call's.
FEWEST_OUTPUTS = 5  # A layer with fewer is the output layer, which is better left to AdamW.


def matrices_of(model: nn.Module) -> list[nn.Parameter]:
    """The weights for Muon: those of dense convolutions and of linear layers."""
    layers = (m for m in model.modules() if isinstance(m, nn.Conv2d | nn.Linear))
    weights = (layer.weight for layer in layers if getattr(layer, "groups", 1) == 1)
    return [w for w in weights if w.requires_grad and len(w) >= FEWEST_OUTPUTS]  # type: ignore[misc]


def orthogonalised(matrices: Tensor) -> Tensor:
    """For a batch of matrices that are no taller than wide."""
    x = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=CUBIC, alpha=QUINTIC), x, beta=LINEAR)
    return x


class Muon:
    """`momenta` is all its state."""

    def __init__(self, weights: Sequence[nn.Parameter], weight_decay: float) -> None:
        self._weight_decay = weight_decay
        by_size = defaultdict(list)
        for weight in weights:
            sides = sorted(weight.flatten(1).shape)
            by_size[tuple((max(s, SMALLEST_BUCKET) - 1).bit_length() for s in sides)].append(weight)
        self._buckets = list(map(_Bucket, by_size.values()))
        self.momenta = [torch.zeros_like(bucket.batch) for bucket in self._buckets]

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Update the weights, and clear their gradients."""
        for bucket, momentum in zip(self._buckets, self.momenta, strict=True):
            for weight, view in zip(bucket.weights, bucket.views, strict=True):
                view.zero_() if weight.grad is None else view.copy_(weight.grad)
                weight.grad = None
            momentum.lerp_(bucket.batch, 1 - MOMENTUM)
            nesterov = bucket.batch.lerp_(momentum, MOMENTUM)
            torch.mul(orthogonalised(nesterov), bucket.gains, out=bucket.batch)
            for weight, view in zip(bucket.weights, bucket.views, strict=True):
                weight.mul_(1 - learning_rate * self._weight_decay).sub_(view, alpha=learning_rate)


class _Bucket:
    """A batch of matrices, and for each weight a view of it in that weight's shape."""

    def __init__(self, weights: list[nn.Parameter]) -> None:
        shapes = [weight.flatten(1).shape for weight in weights]
        self.weights, self.views = weights, []
        self.batch = weights[0].new_zeros(len(shapes), max(map(min, shapes)), max(map(max, shapes)))
        for weight, (rows, columns), padded in zip(weights, shapes, self.batch, strict=True):
            matrix = padded[:rows, :columns] if rows <= columns else padded.T[:rows, :columns]
            self.views.append(matrix.unflatten(1, weight.shape[1:]))
        gains = [UPDATE_RMS * max(shape) ** 0.5 for shape in shapes]
        self.gains = self.batch.new_tensor(gains)[:, None, None]
