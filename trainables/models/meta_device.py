"""Building and running a network on the meta device, which has shapes and no numbers.

All uses of torch's private names are here.
"""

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


def traceable_convolution(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    output_padding: Any = None,
) -> torch.Tensor:
    """The tracer records meta tensors' usual convolutions in a form that fvcore cannot read."""
    stride, padding, dilation, extra = (
        [value] * 2 if isinstance(value, int) else value
        for value in (stride, padding, dilation, output_padding or 0)
    )
    transposed = output_padding is not None
    flags = (False, False, True, True)  # cuDNN's: benchmark, deterministic, enabled, TF32.
    return torch._convolution(
        x, weight, bias, stride, padding, dilation, transposed, extra, groups, *flags
    )


@contextmanager
def quiet_onnx_exporter() -> Iterator[None]:
    """When it fails, the TorchScript exporter prints the whole graph to stdout, from C++."""
    log, torch._C._jit_onnx_log = torch._C._jit_onnx_log, lambda *parts: None
    try:
        yield
    finally:
        torch._C._jit_onnx_log = log
