"""Bringing a model's output to the size at which it is scored or saved."""

import cv2
import numpy as np


def to_grid(logits: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """`logits` resized bilinearly to (height, width). Training and `predict` both use this."""
    height, width = size
    logits = np.asarray(logits, dtype=np.float32)
    if logits.shape == (height, width):
        return logits
    return cv2.resize(logits, (width, height), interpolation=cv2.INTER_LINEAR)
