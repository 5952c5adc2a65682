"""The graph of an exported file: a photo as it is, through the network, to the photo's own size."""

import math
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from trainables.data.photos.resize import shrink
from trainables.inference.export.graph import INT8_OPSET, UINT8_OPSET, oldest_opset, traced
from trainables.inference.export.resizing import as_mask, to_mask, to_network
from trainables.inference.export.time_models import onnxruntime, open_session
from trainables.inference.predictor import Predictor
from trainables.inference.tiles import padded_forward
from trainables.metrics.thresholds import logit

Shape = tuple[int, int]

NETWORK_NODES = "/network/"  # How the names of those nodes start that are not resizing.
SEEN = "seen"  # The network's input, for the check.
BAND_PIXELS, MOST_BANDS = 2**18, 32
# What the network sees while a file for any size is traced. Every network has to pad it.
TRACED_SHAPE = (67, 101)


@dataclass(frozen=True)
class Form:
    """What a file takes. `shape` is the photos' usual height and width, or if `fixed` the only."""

    shape: Shape
    fixed: bool = False
    uint8: bool = False
    int8: bool = False

    def image(self, photo: np.ndarray) -> np.ndarray:
        """The file's input for a uint8 photo (H, W, 3)."""
        if self.uint8:
            return np.ascontiguousarray(photo)
        return np.divide(photo.transpose(2, 0, 1)[None], np.float32(255), order="C")

    @property
    def bands(self) -> int:
        return min(math.ceil(math.prod(self.shape) / BAND_PIXELS), MOST_BANDS)

    @property
    def axes(self) -> dict[str, tuple[int | str, ...]]:
        """Of the input and of each output, by name."""
        sides: tuple[int | str, ...] = self.shape if self.fixed else ("height", "width")
        if self.uint8:
            return {"image": (*sides, 3), "mask": sides}
        plane = (1, 1, *sides)
        return {"image": (1, 3, *sides), "probabilities": plane, "logits": plane}


class WholePhoto(nn.Module):
    def __init__(self, predictor: Predictor, form: Form) -> None:
        super().__init__()
        self.network, self.architecture = predictor.module, predictor.card.architecture
        (self.size,), self.level, self.form = predictor.sizes, logit(predictor.threshold), form

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        seen = to_network(image, self.size, self.form.bands, self.form.fixed)
        logits = padded_forward(self.network, self.architecture, seen)
        if self.form.uint8 and self.size == 1:
            return as_mask(logits.flatten(0, 2), self.level), seen
        if self.form.uint8:
            return to_mask(logits.flatten(0, 2), image, self.level, self.form.bands), seen
        if self.size != 1:
            logits = functional.interpolate(logits, image.shape[2:], mode="bilinear")
        return logits.sigmoid(), logits, seen


def whole_photo_graph(predictor: Predictor, form: Form) -> bytes:
    """With `SEEN` as one more output."""
    module, axes = WholePhoto(predictor, form).eval(), form.axes
    shape = form.shape if form.fixed else photo_shape_for(TRACED_SHAPE, predictor)
    image = torch.from_numpy(form.image(np.zeros((*shape, 3), np.uint8)))
    free = {
        name: {axis: side for axis, side in enumerate(own) if isinstance(side, str)}
        for name, own in axes.items()
    }
    opset = oldest_opset(module.architecture)
    opset = max(opset, INT8_OPSET * form.int8, UINT8_OPSET * form.uint8)
    content = traced(module, image, opset, [*list(axes)[1:], SEEN], None if form.fixed else free)
    model = _folded(content) if form.fixed else onnx.load_from_string(content)
    for end in model.graph.output[:-1]:  # The exporter cannot tell their shapes.
        kind = end.type.tensor_type.elem_type
        end.CopyFrom(onnx.helper.make_tensor_value_info(end.name, kind, axes[end.name]))
    return bytes(model.SerializeToString())


def without_seen(graph: bytes) -> bytes:
    model = onnx.load_from_string(graph)
    del model.graph.output[-1]
    return bytes(model.SerializeToString())


def photo_shape_for(seen: Shape, predictor: Predictor) -> Shape:
    """A photo that the network sees at about this height and width, unless it sees a square."""
    (size,) = predictor.sizes
    scale = size if isinstance(size, float) else 1
    return math.ceil(seen[0] / scale), math.ceil(seen[1] / scale)


def _folded(content: bytes) -> onnx.ModelProto:
    """With all arithmetic on shapes worked out. The basic level uses only standard operators."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "folded.onnx")
        basic = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        open_session(content, 1, graph_optimization_level=basic, optimized_model_filepath=str(path))
        return with_standard_opset(onnx.load(path), like=content)


def with_standard_opset(model: onnx.ModelProto, like: bytes) -> onnx.ModelProto:
    """onnxruntime's tools list all its operator sets in a model, which older runtimes refuse."""
    original = onnx.load_from_string(like)
    del model.opset_import[:]
    model.opset_import.extend(original.opset_import)
    model.ir_version = original.ir_version
    return model


def stretched(pixels: np.ndarray, shape: Shape) -> np.ndarray:
    """As a camera of this height and width might have taken them."""
    if shape[0] * shape[1] < pixels.shape[0] * pixels.shape[1]:
        return shrink(pixels, *shape)
    return cv2.resize(pixels, shape[::-1], interpolation=cv2.INTER_LINEAR)
