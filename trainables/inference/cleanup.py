"""Morphological clean-up of a predicted mask."""

import cv2
import numpy as np

WIDEST_GAP = 50


def close_gaps(mask: np.ndarray, width: int) -> np.ndarray:
    """Fill gaps and holes of up to `width` pixels across, by a closing.

    The element is a square: a disk slips into the gap between the ends of a thin line, and so
    would leave a broken twig broken.
    """
    # The margin keeps the space between a stroke and the frame from counting as a gap.
    padded = np.pad(mask, width).view(np.uint8)
    square = np.ones((width + 1, width + 1), np.uint8)
    grown = cv2.dilate(padded, square, anchor=(0, 0))
    closed = cv2.erode(grown, square, anchor=(width, width))
    return closed[width:-width, width:-width].astype(bool)


def remove_specks(mask: np.ndarray, min_area: int) -> np.ndarray:
    """Drop the 8-connected components with fewer than `min_area` pixels."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=8)
    kept = np.zeros_like(mask)
    kept[mask] = (stats[:, cv2.CC_STAT_AREA] >= min_area)[labels[mask]]
    return kept
