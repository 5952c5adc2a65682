"""Building and running a network on the meta device, which has shapes and no numbers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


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
