"""From a PyTorch module to an ONNX graph, in the oldest operator set that holds it.

This uses PyTorch's TorchScript exporter. The newer one starts at opset 18, and takes 4 to 8 seconds
for a small network where this takes 0.2, which a search could not afford for its latencies.
"""

import io
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.onnx.errors import UnsupportedOperatorError
from torch.overrides import TorchFunctionMode

from spaces.candidate import Architecture
from spaces.catalog.compatibility import head_of
from spaces.errors import SegfrontError, UserError, cause_of
from trainables.models.meta_device import quiet_onnx_exporter

# 11 is the first that resizes as PyTorch does, 14 has attention, and 18 is the last of IR 8.
OPSETS = (11, 14, 16, 18)
INT8_OPSET = 13  # The first with a scale for each channel.
UINT8_OPSET = 14  # Before it, PyTorch widens bytes to int64 to join them.
_SCATTER_OPSET = 16  # Before it, PyTorch writes a histogram that counts each bin once.


def oldest_opset(architecture: Architecture) -> int:
    return OPSETS[0] if head_of(architecture).trains else _SCATTER_OPSET


def traced(
    module: nn.Module,
    image: Tensor,
    opset: int,
    outputs: Sequence[str] = ("logits",),
    free_axes: Mapping[str, Mapping[int, str]] | None = None,
) -> bytes:
    """`module` as ONNX, in `opset` or the next one that has all its operators."""
    try:
        file = io.BytesIO()
        with (
            warnings.catch_warnings(action="ignore"),
            quiet_onnx_exporter(),
            torch.no_grad(),
            _Exportable(),
        ):
            torch.onnx.export(
                module,
                (image,),
                file,  # type: ignore[arg-type]
                input_names=["image"],
                output_names=list(outputs),
                dynamic_axes=free_axes,
                opset_version=opset,
                dynamo=False,
            )
    except UnsupportedOperatorError:
        if opset >= OPSETS[-1]:
            raise
        newer = min(other for other in OPSETS if other > opset)
        return traced(module, image, newer, outputs, free_axes)
    return file.getvalue()


@contextmanager
def refusing(architecture: Architecture) -> Iterator[None]:
    """The exporter and the runtime each have errors of their own. This names the model in them."""
    try:
        yield
    except SegfrontError:
        raise
    except Exception as error:
        raise UserError(
            f"{name_of(architecture)} cannot be exported to ONNX: {cause_of(error)}."
        ) from error


def name_of(architecture: Architecture) -> str:
    return f"{architecture.head} with backbone {architecture.backbone}"


class _Exportable(TorchFunctionMode):
    """Writes out, as products of matrices, two kinds of resizing that ONNX lacks."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is functional.adaptive_avg_pool2d and args[1] not in (1, (1, 1)):
            return _resized(args[0], args[1], _averaging)
        if func is functional.interpolate and kwargs["mode"] == "area":  # In smp's PSPNet.
            return _resized(args[0], kwargs["size"], _averaging)
        if func is functional.interpolate and kwargs["mode"] == "bicubic" and kwargs["antialias"]:
            return _resized(args[0], kwargs["size"], _cubic)  # In ViT's position embedding.
        return func(*args, **kwargs or {})


def _resized(x: Tensor, size: Any, matrix: Callable[[int, int], Tensor]) -> Tensor:
    high, wide = (size, size) if isinstance(size, int) else size
    return matrix(x.shape[2], high) @ (x @ matrix(x.shape[3], wide).t())


def _averaging(length: int, cells: int) -> Tensor:
    """(cells, length): each row averages the pixels that its cell touches."""
    pixels, edges = torch.arange(length) * cells, torch.arange(cells)[:, None] * length
    touched = ((pixels + cells > edges) & (pixels < edges + length)).float()
    return touched / touched.sum(1, keepdim=True)


def _cubic(length: int, count: int) -> Tensor:
    """(count, length): Keys's kernel with a = -1/2, widened where it shrinks."""
    centres = (torch.arange(count).float()[:, None] + 0.5) * length / count
    widening = (torch.ones(1) * length / count).clamp(min=1)
    x = ((torch.arange(length).float() + 0.5 - centres) / widening).abs().clamp(max=2)
    weights = torch.where(x < 1, (1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2)
    return weights / weights.sum(1, keepdim=True)
