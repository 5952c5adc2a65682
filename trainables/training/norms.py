"""BatchNorm's statistics for validation: a plain mean over an epoch's last steps.

The usual moving average lags so far behind fast-moving weights that early scores, which halving
relies on, are noise.
"""

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

WINDOW_STEPS = (4, 30)  # The least and the most.


def window(steps: int, slowed: float) -> int:
    """How many of an epoch's `steps` count: more, the more the learning rate has `slowed`."""
    wanted = max(WINDOW_STEPS[0], steps // 3) * slowed
    return round(min(wanted, WINDOW_STEPS[1], steps))


class MeanStatistics:
    """Each layer holds only its last batch's statistics: a CUDA graph cannot vary the momentum."""

    def __init__(self, model: nn.Module) -> None:
        norms = [module for module in model.modules() if isinstance(module, _BatchNorm)]
        for norm in norms:
            norm.momentum = 1.0
        pairs = [(norm.running_mean, norm.running_var) for norm in norms]
        self._latest = [tensor for pair in pairs for tensor in pair if tensor is not None]
        self._means = [tensor.clone() for tensor in self._latest]

    def add(self, count: int) -> None:
        """Take in the last batch as the `count`th of the window."""
        if self._latest and count > 0:
            torch._foreach_lerp_(self._means, self._latest, 1 / count)

    def install(self) -> None:
        if self._latest:
            torch._foreach_copy_(self._latest, self._means)
