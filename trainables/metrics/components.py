"""The 8-connected components of a mask, held as horizontal runs of pixels.

Runs are far fewer than pixels, so they are small to keep and quick to match, and no step
visits the image once per component.
"""

from dataclasses import dataclass

import cv2
import numpy as np


@dataclass(frozen=True)
class Components:
    """Each run's span in the flattened mask and its component, and each component's area."""

    starts: np.ndarray
    ends: np.ndarray
    labels: np.ndarray
    areas: np.ndarray

    def __len__(self) -> int:
        return len(self.areas)


def find_components(mask: np.ndarray) -> Components:
    height, width = mask.shape
    # A background pixel before and after every row makes the edges alternate: start, end.
    flat = np.zeros(height * (width + 1) + 1, bool)
    padded = flat[1:].reshape(height, width + 1)
    padded[:, :width] = mask
    starts, ends = (flat[1:] != flat[:-1]).nonzero()[0].reshape(-1, 2).T.astype(np.int32, "C")
    # Narrow labels are faster, and there are never more labels than runs.
    kind = cv2.CV_16U if len(starts) < 2**15 else cv2.CV_32S
    count, image = cv2.connectedComponents(padded.view(np.uint8), connectivity=8, ltype=kind)
    labels = image.take(starts) - 1
    return Components(starts, ends, labels, np.bincount(labels, ends - starts, count - 1))


def count_preserved(truth: Components, prediction: Components) -> int:
    """How many true components have a best match with IoU above one half.

    Such a match covers more than half of the true component, so no other can overlap it as
    much: counting the pairs above one half needs no search for the best, and meets no tie.
    """
    # Each predicted run overlaps the true runs from `first` up to `last`.
    first = truth.ends.searchsorted(prediction.starts, "right")
    last = truth.starts.searchsorted(prediction.ends)
    counts = last - first
    own = np.arange(len(counts)).repeat(counts)
    met = np.arange(len(own)) + (last - counts.cumsum())[own]
    lengths = np.minimum(truth.ends[met], prediction.ends[own])
    lengths -= np.maximum(truth.starts[met], prediction.starts[own])

    keys = truth.labels[met].astype(np.int64) * len(prediction) + prediction.labels[own]
    pairs, pair_of_run = np.unique(keys, return_inverse=True)
    shared = np.bincount(pair_of_run, lengths)
    true, predicted = np.divmod(pairs, len(prediction))
    union = truth.areas[true] + prediction.areas[predicted] - shared
    return int(np.count_nonzero(2 * shared > union))
