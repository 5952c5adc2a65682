"""BatchNorm's statistics for validation: a plain mean over an epoch's last steps.

The usual moving average lags so far behind fast-moving weights that early scores, which halving
relies on, are noise.
"""

from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

WINDOW_STEPS = (4, 30)  # The least and the most.


class MeanStatistics:
    """For an epoch of `steps`. More of them count, the more the learning rate has `slowed`."""

    def __init__(self, model: nn.Module, steps: int, slowed: float) -> None:
        self._norms = [module for module in model.modules() if isinstance(module, _BatchNorm)]
        wanted = max(WINDOW_STEPS[0], steps // 3) * slowed
        self._first = steps - round(min(wanted, WINDOW_STEPS[1], steps))

    def prepare(self, step: int) -> None:
        for norm in self._norms:
            norm.momentum = 1 / max(1, step - self._first + 1)
