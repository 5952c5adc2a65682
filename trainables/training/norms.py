"""BatchNorm's statistics for validation, as plain means.

The usual moving average lags so far behind fast-moving weights that early scores are noise.
"""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

WINDOW_STEPS = (4, 30)  # The least and the most.


def window(steps: int, slowed: float = 1.0) -> int:
    """How many of an epoch's `steps` count: more, the more the learning rate has `slowed`."""
    wanted = max(WINDOW_STEPS[0], steps // 3) * slowed
    return round(min(wanted, WINDOW_STEPS[1], steps))


class Norms:
    def __init__(self, model: nn.Module) -> None:
        self._model = model
        self._layers = [module for module in model.modules() if isinstance(module, _BatchNorm)]

    def expect(self, count: int) -> None:
        """Take the next batch as the `count`th of the mean. Up to 1, it starts the mean again."""
        momentum = 1 / max(1, count)
        if self._layers and self._layers[0].momentum != momentum:  # Setting attributes is slow.
            for layer in self._layers:
                layer.momentum = momentum

    @contextmanager
    def measured_on(
        self, batches: Iterable[Tensor], precision: AbstractContextManager[object]
    ) -> Iterator[None]:
        """For a while, the statistics that the present weights give on these images."""
        kept = [(buffer, buffer.clone()) for layer in self._layers for buffer in layer.buffers()]
        self._model.train()
        with torch.no_grad(), precision:
            for count, images in enumerate(batches if kept else (), 1):
                self.expect(count)
                self._model(images)
        yield
        for buffer, saved in kept:
            buffer.copy_(saved)
