"""The processes that train one candidate together. Usually there is only one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import torch
import torch.distributed as distributed
from torch import Tensor, nn

Item = TypeVar("Item")


@dataclass(frozen=True)
class Group:
    """With `size` above 1, the default `torch.distributed` process group must exist."""

    device: torch.device
    rank: int = 0
    size: int = 1
    float32: bool = False  # Even where bfloat16 is native.

    @cached_property
    def has_bfloat16(self) -> bool:
        if self.float32:
            return False
        if self.device.type == "cuda":
            return torch.cuda.is_bf16_supported(including_emulation=False)
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))

    def precision(self, exact: bool = False) -> torch.autocast:
        """bfloat16 where the device computes it natively, unless `exact`."""
        enabled = self.has_bfloat16 and not exact
        return torch.autocast(self.device.type, torch.bfloat16, enabled=enabled)

    def upload(self, tensor: Tensor) -> Tensor:
        """Copy to the device without waiting for the work that is queued there."""
        if self.device.type == "cpu":
            return tensor
        return tensor.pin_memory().to(self.device, non_blocking=True)

    def place(self, model: nn.Module) -> nn.Module:
        if self.size > 1 and self.device.type == "cuda":
            model = nn.SyncBatchNorm.convert_sync_batchnorm(model)
        if self.device.type == "cpu" and self.has_bfloat16:
            for module in model.modules():
                if _is_slow_in_bfloat16(module):
                    module.forward = partial(_in_float32, module.forward)
        return model.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def parallel(self, model: nn.Module) -> nn.Module:
        return model if self.size == 1 else nn.parallel.DistributedDataParallel(model)

    def total(self, sums: Tensor) -> Tensor:
        """`sums` added over the ranks, for a loss of the global batch.

        The gradient reaches this rank's share, times `size` because DDP then takes the mean.
        """
        if self.size == 1:
            return sums
        everyone = sums.detach().clone()
        distributed.all_reduce(everyone)
        return everyone + self.size * (sums - sums.detach())

    def any(self, flag: bool) -> bool:
        if self.size == 1:
            return flag
        votes = torch.tensor(int(flag))  # On the CPU, so that the device is not waited for.
        distributed.all_reduce(votes)
        return bool(votes)

    def gather(self, items: list[Item]) -> list[Item]:
        """Every rank's items, in the order of the ranks."""
        if self.size == 1:
            return items
        gathered: list[Any] = [None] * self.size
        distributed.all_gather_object(gathered, items)
        return [item for own in gathered for item in own]

    def share_buffers(self, model: nn.Module) -> None:
        """Give every rank the first one's BatchNorm statistics, which are those that are saved."""
        if self.size > 1:
            for buffer in model.buffers():
                copy = buffer.contiguous()
                distributed.broadcast(copy, 0)
                buffer.copy_(copy)


def _is_slow_in_bfloat16(module: nn.Module) -> bool:
    """oneDNN's bfloat16 gradients for these depthwise convolutions take three times as long."""
    if not isinstance(module, nn.Conv2d) or module.groups == 1:
        return False
    return (module.kernel_size, module.stride, module.dilation) != ((3, 3), (1, 1), (1, 1))


def _in_float32(forward: Callable[[Tensor], Tensor], maps: Tensor) -> Tensor:
    with torch.autocast("cpu", enabled=False):
        return forward(maps.float()).to(maps.dtype)
