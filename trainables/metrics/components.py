"""The 8-connected components of a mask, held as horizontal runs of pixels.

Runs are far fewer than pixels, so they are small to keep and quick to match, and no step
visits the image once per component.
"""

from dataclasses import dataclass

import cv2
import numpy as np


@dataclass(frozen=True)
class Components:
    """Where each run starts in the flattened mask, its component, and each component's area."""

    starts: np.ndarray
    labels: np.ndarray
    areas: np.ndarray

    def __len__(self) -> int:
        return len(self.areas)

    def at(self, positions: np.ndarray) -> np.ndarray:
        """The components of the foreground pixels at these flat positions."""
        return self.labels[np.searchsorted(self.starts, positions, side="right") - 1]


def find_components(mask: np.ndarray) -> Components:
    count, image = cv2.connectedComponents(mask.view(np.uint8), connectivity=8)
    starts, lengths = _runs(mask)
    labels = image.ravel()[starts] - 1
    return Components(starts, labels, np.bincount(labels, lengths, minlength=count - 1))


def count_preserved(truth: Components, prediction: Components, overlap: np.ndarray) -> int:
    """How many true components have a best match with IoU above one half.

    Such a match covers more than half of the true component, so no other can overlap it as
    much: counting the pairs above one half needs no search for the best, and meets no tie.
    """
    starts, lengths = _runs(overlap)
    keys = truth.at(starts).astype(np.int64) * len(prediction) + prediction.at(starts)
    pairs, pair_of_run = np.unique(keys, return_inverse=True)
    shared = np.bincount(pair_of_run, lengths)
    true, predicted = np.divmod(pairs, len(prediction))
    union = truth.areas[true] + prediction.areas[predicted] - shared
    return int(np.count_nonzero(2 * shared > union))


def _runs(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flat position and the length of each run."""
    height, width = mask.shape
    # A background pixel before and after every row makes the edges alternate: start, end.
    padded = np.zeros(height * (width + 1) + 1, bool)
    padded[1:].reshape(height, width + 1)[:, :width] = mask
    edges = np.flatnonzero(padded[1:] != padded[:-1])
    starts, ends = edges[::2], edges[1::2]
    return (starts - starts // (width + 1)).astype(np.int32), ends - starts
