"""Comparing an ONNX graph with the model that it was made from."""

from typing import Any

import numpy as np
import torch

from spaces.errors import SegfrontError
from trainables.data.photos.resize import to_grid
from trainables.inference.export.graph import name_of
from trainables.inference.export.whole_photo import SEEN, Form
from trainables.inference.predictor import Predictor, sigmoid
from trainables.inference.tiles import padded_forward
from trainables.metrics.thresholds import logit

# Logits agree within this, absolute plus relative. Rounding can move one of SegNet's pooling
# indices to an equal neighbour, and so a patch of logits, which is why some may differ.
TOLERANCE = 1e-3
MOST_LOGITS_APART = 0.1
MOST_MASK_APART = 0.002


def mask_of(session: Any, form: Form, photo: np.ndarray, threshold: float) -> np.ndarray:
    """The boolean mask that a file's user gets."""
    (first,) = session.run([session.get_outputs()[0].name], {"image": form.image(photo)})
    return first > 0 if form.uint8 else first[0, 0] > threshold


def check_conversion(
    session: Any, predictor: Predictor, form: Form, photo: np.ndarray
) -> float | None:
    """Raise unless onnxruntime computes what PyTorch does, on the same resized pixels.

    Returns the largest difference between their probabilities, if the file gives any.
    """
    architecture, outputs = predictor.card.architecture, ["mask" if form.uint8 else "logits", SEEN]
    found, seen = session.run(outputs, {"image": form.image(photo)})
    with torch.no_grad():
        small = padded_forward(predictor.module, architecture, torch.tensor(seen))[0, 0].numpy()
    expected, level = to_grid(small, photo.shape[:2]), logit(predictor.threshold)
    if form.uint8:  # A mask only tells on which side of the threshold each logit lies.
        logits = np.where(found, np.maximum(expected, level), np.minimum(expected, level))
    else:
        logits = found[0, 0]
    apart = ~np.isclose(logits, expected, rtol=TOLERANCE, atol=TOLERANCE)
    flipped = apart if form.uint8 else apart & ((logits > level) != (expected > level))
    if apart.mean() > MOST_LOGITS_APART or flipped.mean() > MOST_MASK_APART:
        raise SegfrontError(
            f"The ONNX form of {name_of(architecture)} differs from PyTorch's at "
            f"{apart.mean():.1%} of the pixels, so it was not written."
        )
    return None if form.uint8 else float(np.abs(sigmoid(logits) - sigmoid(expected)).max())


def agreement(mask: np.ndarray, other: np.ndarray) -> float | None:
    """The IoU of two masks; None if both are empty."""
    union = np.count_nonzero(mask | other)
    return float(np.count_nonzero(mask & other) / union) if union else None
