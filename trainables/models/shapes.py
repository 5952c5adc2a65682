"""Building and running a network on the meta device, which has shapes and no numbers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

_ACTIVATIONS = {"relu", "hardtanh", "hardswish", "hardsigmoid", "sigmoid", "silu", "gelu"}


class _Building(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is torch.linspace:  # Transformers read their drop-path rates from one.
            return func(*args, **kwargs | {"device": "cpu"})
        if func.__name__ in ("kaiming_uniform_", "kaiming_normal_", "normal_", "uniform_"):
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs)


@contextmanager
def shapes_only() -> Iterator[None]:
    """Modules made in this block take no memory, and leave the random generator as it was."""
    with torch.random.fork_rng(devices=[]), torch.device("meta"), _Building():
        yield


class KnownShapes(TorchDispatchMode):
    """Skips the meta kernels of activations and BatchNorm, whose output is shaped as their input.

    torch works those out step by step in Python, which is most of the time of a forward pass.
    """

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__
        if name.removesuffix("_") in _ACTIVATIONS and args[0].is_meta:
            return args[0] if name.endswith("_") else torch.empty_like(args[0])
        if name == "native_batch_norm" and args[0].is_meta:
            return torch.empty_like(args[0]), args[0].new_empty(0), args[0].new_empty(0)
        return func(*args, **kwargs or {})
