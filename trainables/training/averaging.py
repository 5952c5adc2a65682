"""A running average of the weights, which is a usable model at every step of a constant rate."""

import torch
from torch import Tensor, nn

from trainables.training.checkpoint import Tensors

# Step t weighs t to this power (Shamir and Zhang, 2013), so the last tenth of the steps makes up
# over half of the average. Less averages more noise away, and lags further behind.
POWER = 7
EVERY = 4  # Steps between updates. Neighbouring steps' weights hardly differ.


class WeightAverage:
    """`tensors` is all its state."""

    def __init__(self, model: nn.Module, saved: Tensors) -> None:
        self._weights: dict[str, Tensor] = {n: p.data for n, p in model.named_parameters()}
        self.tensors = {
            name: torch.empty_like(weight).copy_(saved.get(name, weight))
            for name, weight in self._weights.items()
        }

    def update(self, steps: int) -> None:
        """Call it after each step, with the number of steps so far."""
        if steps % EVERY == 0:
            self._mix(steps, EVERY)

    def adopt(self, steps: int) -> None:
        """Put the average in the place of the model's weights."""
        self._mix(steps, steps % EVERY)
        for name, weight in self._weights.items():
            weight.copy_(self.tensors[name])

    def _mix(self, steps: int, latest: int) -> None:
        share = 1 - (1 - latest / steps) ** (POWER + 1)
        for name, weight in self._weights.items():
            self.tensors[name].lerp_(weight, share)
