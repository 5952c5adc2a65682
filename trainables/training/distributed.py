"""The processes that train one candidate together. Usually there is only one."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import torch
import torch.distributed as distributed
from torch import Tensor, nn

from trainables.inference.tiles import full_float32
from trainables.training import depthwise

Item = TypeVar("Item")


@dataclass(frozen=True)
class ProcessGroup:
    """With `size` above 1, the default `torch.distributed` process group must exist."""

    device: torch.device
    rank: int = 0
    size: int = 1
    float32: bool = False  # Even where bfloat16 is native.

    @property
    def on_gpu(self) -> bool:
        return self.device.type == "cuda"

    @cached_property
    def has_bfloat16(self) -> bool:
        if self.float32:
            return False
        if self.on_gpu:
            return torch.cuda.is_bf16_supported(including_emulation=False)
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))

    def precision(self, exact: bool = False) -> AbstractContextManager[object]:
        """bfloat16 where the device computes it natively, unless `exact`."""
        if exact:
            return full_float32()
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.has_bfloat16)

    def upload(self, tensor: Tensor) -> Tensor:
        """Copy to the device without waiting for the work that is queued there."""
        if not self.on_gpu:
            return tensor
        return tensor.pin_memory().to(self.device, non_blocking=True)

    def place(self, model: nn.Module) -> nn.Module:
        if self.size > 1 and self.on_gpu:
            model = synchronised(model)
        if not self.on_gpu and self.has_bfloat16:
            depthwise.speed_up(model)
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


def synchronised(model: nn.Module) -> nn.Module:
    """`model` with BatchNorm over all ranks. torch's converter drops timm's fused activations."""
    from timm.layers import convert_sync_batchnorm

    converted: nn.Module = convert_sync_batchnorm(model)
    return converted
