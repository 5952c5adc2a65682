"""Counting FLOPs with fvcore on the meta device, where even the largest network takes no memory."""

import math
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from spaces.candidate import Architecture
from spaces.catalog.backbones import backbone_row
from spaces.catalog.heads import HEADS
from spaces.errors import UserError, cause_of
from trainables.models.build import build_model
from trainables.models.meta_device import KnownShapes, shapes_only, traceable_convolution

with warnings.catch_warnings(action="ignore", category=FutureWarning):  # It uses torch.jit.script.
    from fvcore.nn import FlopCountAnalysis
    from fvcore.nn.jit_handles import get_shape

MATRIX_OPERATOR = re.compile(r"conv|mm$|mv$|matmul|dot|einsum|attention|::linear|::bilinear|fft")


def trace(architecture: Architecture, shape: tuple[int, int]) -> tuple[float, int, float]:
    """GFLOPs, parameters, and megabytes of activations for one input of this height and width."""
    backbone, head = backbone_row(architecture.backbone), HEADS[architecture.head]
    if backbone.tested or not head.takes_backbone:
        return _on_meta(architecture, shape)
    try:
        with suppress(RuntimeError):  # Some modules read their tensors' values, and meta has none.
            return _on_meta(architecture, shape)
        with torch.random.fork_rng(devices=[]):
            return _measure(build_model(architecture, pretrained=False), shape, "cpu")
    except UserError:
        raise
    except Exception as error:
        need = " It has to be dilated for this head." if head.output_stride < 32 else ""
        raise UserError(
            f"{backbone.title} does not work under {head.title} at {shape[1]}x{shape[0]} "
            f"pixels ({cause_of(error)}).{need} Choose another head, backbone or size."
        ) from error


def _on_meta(architecture: Architecture, shape: tuple[int, int]) -> tuple[float, int, float]:
    with shapes_only():
        model = build_model(architecture, pretrained=False)
    return _measure(model, shape, "meta")


def _measure(model: nn.Module, shape: tuple[int, int], device: str) -> tuple[float, int, float]:
    images = torch.zeros(1, 3, *shape, device=device)
    model.eval().register_forward_hook(_check_size)
    analysis = FlopCountAnalysis(model, images)
    analysis.unsupported_ops_warnings(False).uncalled_modules_warnings(False)
    analysis.set_op_handle("aten::scaled_dot_product_attention", _attention_flops)
    mode = _Tracing()
    keeping = torch.autograd.graph.saved_tensors_hooks(mode.keep, lambda tensor: tensor)
    with (
        warnings.catch_warnings(action="ignore"),
        torch.enable_grad(),
        keeping,
        mode,
        KnownShapes(),
    ):
        flops = analysis.total()
    if missed := [name for name in analysis.unsupported_ops() if MATRIX_OPERATOR.search(name)]:
        raise ValueError(f"fvcore cannot count the FLOPs of {', '.join(missed)}")
    for parameter in model.parameters():
        mode.kept.pop(parameter.untyped_storage(), None)
    params = sum(p.numel() for p in model.parameters() if p.requires_grad)
    return float(flops) / 1e9, params, sum(mode.kept.values()) / 1e6


def _check_size(model: nn.Module, inputs: tuple[Tensor], logits: Tensor) -> None:
    if logits.shape[2:] != inputs[0].shape[2:]:
        raise ValueError(f"the mask comes out {int(logits.shape[3])} pixels wide")


def _attention_flops(inputs: list[Any], outputs: list[Any]) -> int:
    """Queries times keys, then weights times values."""
    query, key, value = (get_shape(tensor) for tensor in inputs[:3])
    return math.prod(query[:-1]) * key[-2] * (query[-1] + value[-1])


class _Tracing(TorchFunctionMode):
    """Makes meta tensors traceable, and adds up what autograd keeps."""

    def __init__(self) -> None:
        super().__init__()
        self.kept: dict[torch.UntypedStorage, int] = {}

    def keep(self, tensor: Tensor) -> Tensor:
        storage = tensor.untyped_storage()
        self.kept[storage] = storage.nbytes()
        return tensor

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is torch.conv2d:
            return traceable_convolution(*args, **kwargs)
        if func is torch.conv_transpose2d:
            x, weight, bias, stride, padding, extra, groups, dilation = args
            return traceable_convolution(x, weight, bias, stride, padding, dilation, groups, extra)
        if func is F.scaled_dot_product_attention:
            # Real kernels keep their inputs only. Meta's would also keep the attention matrix.
            for tensor in args[:3]:
                self.keep(tensor)
            with torch.autograd.graph.saved_tensors_hooks(lambda x: x, lambda x: x):
                return func(*args, **kwargs)
        return func(*args, **kwargs)
