"""BatchNorm's statistics for validation, as plain means.

The usual moving average lags so far behind fast-moving weights that early scores are noise.
"""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager

from torch import Tensor, nn
from torch.optim.swa_utils import update_bn

WINDOW_STEPS = (4, 30)  # The least and the most.


def window(steps: int, slowed: float = 1.0) -> int:
    """How many of an epoch's `steps` count: more, the more the learning rate has `slowed`."""
    wanted = max(WINDOW_STEPS[0], steps // 3) * slowed
    return round(min(wanted, WINDOW_STEPS[1], steps))


class BatchNormStats:
    def __init__(self, model: nn.Module) -> None:
        kinds = nn.BatchNorm1d | nn.BatchNorm2d | nn.SyncBatchNorm
        self._layers = [module for module in model.modules() if isinstance(module, kinds)]

    def set_batch_number(self, number: int) -> None:
        """Average the next batch in as the `number`th. At 1 or less, it replaces all before it."""
        momentum = 1 / max(1, number)
        if self._layers and self._layers[0].momentum != momentum:  # Setting attributes is slow.
            for layer in self._layers:
                layer.momentum = momentum


@contextmanager
def recalibrated(
    model: nn.Module, batches: Iterable[Tensor], precision: AbstractContextManager[object]
) -> Iterator[None]:
    """Inside the block, `model` has the statistics that its present weights give on `batches`."""
    saved = [(buffer, buffer.clone()) for buffer in model.buffers()]
    with precision:
        update_bn(batches, model)
    yield
    for buffer, before in saved:
        buffer.copy_(before)
