"""How photos and masks are resized to squares and to the scored grid."""

import math

import cv2
import numpy as np


class Pyramid:
    """An image and its halvings, made on demand and shared by all the sizes asked of it."""

    def __init__(self, pixels: np.ndarray) -> None:
        self._levels = [pixels]

    def at_least(self, side: int) -> np.ndarray:
        """The smallest level with no side below `side`, or the image itself."""
        while min(self._levels[-1].shape[:2]) >= 2 * side:
            height, width = self._levels[-1].shape[:2]
            self._levels.append(shrink(self._levels[-1], height // 2, width // 2))
        large = (level for level in reversed(self._levels) if min(level.shape[:2]) >= side)
        return next(large, self._levels[0])

    def square(self, side: int) -> np.ndarray:
        """A photo squashed to a square. This is close to area averaging, and faster."""
        level = self.at_least(side)
        down, across = (length / side for length in level.shape[:2])
        if max(down, across) >= 3:  # Too far for three taps.
            return self.coverage(side)
        level = cv2.GaussianBlur(level, (3, 3), sigmaX=_sigma(across), sigmaY=_sigma(down))
        return cv2.resize(level, (side, side), interpolation=cv2.INTER_LINEAR)

    def coverage(self, side: int) -> np.ndarray:
        """A mask squashed to a square: area averaging, or bilinear along an axis that grows."""
        level = self.at_least(side)
        small = shrink(level, min(level.shape[0], side), min(level.shape[1], side))
        return cv2.resize(small, (side, side), interpolation=cv2.INTER_LINEAR)


def _sigma(ratio: float) -> float:
    """The three-tap blur that, with a bilinear resize, spreads a pixel as area averaging does."""
    outer = max((ratio**2 - 1) / 24, 1e-9)
    return math.sqrt(-0.5 / math.log(outer / (1 - 2 * outer)))


def shrink(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)


def grid_size(size: tuple[int, ...], eval_size: int | None) -> tuple[int, int]:
    """The scored grid: the mask's own size, shrunk if its longer side exceeds `eval_size`."""
    scale = 1 if eval_size is None else min(1, eval_size / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def on_grid(mask: np.ndarray, eval_size: int | None) -> np.ndarray:
    """A 0/255 mask as booleans on the scored grid."""
    return shrink(mask, *grid_size(mask.shape, eval_size)) > 127
