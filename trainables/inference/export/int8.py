"""A graph's network in 8-bit integers, and the run's photos as that graph takes them."""

import logging
import math
from collections.abc import Callable, Iterable
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
import onnx

from spaces.candidate import resized_shape
from trainables.inference.export.whole_photo import (
    NETWORK_NODES,
    Form,
    stretched,
    with_standard_opset,
)
from trainables.inference.predictor import Predictor

# The products, and what lies between them, so that the maps need not return to float32.
OPERATORS = ["Conv", "ConvTranspose", "Gemm", "MatMul", "Add", "Relu", "Clip", "Concat", "Resize"]
OPERATORS += ["MaxPool"]


def quantised(content: bytes, images: Iterable[np.ndarray]) -> bytes:
    """With each map's range as it is on `images`, and a scale for each channel of the weights."""
    # Only here, after `time_models` has turned onnxruntime's telemetry off.
    from onnxruntime.quantization import QuantType, quantize_static

    model, feeds = onnx.load_from_string(content), ({"image": image} for image in images)
    network = [node.name for node in model.graph.node if node.name.startswith(NETWORK_NODES)]
    quiet = logging.root.manager.disable
    logging.disable(logging.WARNING)  # It gives advice on its own options.
    try:
        with TemporaryDirectory() as folder:
            path = Path(folder, "int8.onnx")
            quantize_static(
                model,
                path,
                SimpleNamespace(get_next=lambda: next(feeds, None)),
                op_types_to_quantize=OPERATORS,
                nodes_to_quantize=network,
                per_channel=True,
                # Weights of 7 bits. An x86 CPU without VNNI adds pairs of products in 16 bits,
                # where those of 8 saturate, and the file would give other masks there.
                reduce_range=True,
                # With signed maps, half of a residual network stays in float32 on x86.
                activation_type=QuantType.QUInt8,
            )
            return bytes(with_standard_opset(onnx.load(path), like=content).SerializeToString())
    finally:
        logging.disable(quiet)


class Windows:
    """A photo of the run, in the pieces that a file for another camera or of one size takes.

    Its strokes are then as wide in the network as they were in training.
    """

    def __init__(self, photo: np.ndarray, predictor: Predictor, form: Form) -> None:
        self._own_shape = photo.shape[:2]
        self._shape = resized_shape(photo.shape, 1.0 / (predictor.zoom or 1))
        if form.fixed and predictor.card.architecture.scale is None:
            self._shape = form.shape
        high, wide = form.shape if form.fixed else self._shape
        down, across = math.ceil(self._shape[0] / high), math.ceil(self._shape[1] / wide)
        self._whole = down * high, across * wide
        beyond = [(0, self._whole[axis] - self._shape[axis]) for axis in (0, 1)]
        padded = np.pad(stretched(photo, self._shape), [*beyond, (0, 0)], "symmetric")
        self._places = [
            np.s_[row * high : (row + 1) * high, column * wide : (column + 1) * wide]
            for row, column in product(range(down), range(across))
        ]
        self.pieces = [padded[place] for place in self._places]

    def mask(self, mask_of: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The pieces' masks together, at the photo's own size."""
        levels = np.empty(self._whole, np.uint8)
        for place, piece in zip(self._places, self.pieces, strict=True):
            levels[place] = mask_of(piece) * np.uint8(255)
        return stretched(levels[: self._shape[0], : self._shape[1]], self._own_shape) > 127
