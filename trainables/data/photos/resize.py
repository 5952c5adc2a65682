"""How photos and masks are resized for a network, and to the scored grid."""

import math

import cv2
import numpy as np

from spaces.candidate import Size, resized_shape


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

    def photo(self, size: Size) -> np.ndarray:
        """A photo as a network sees it. For squares this is close to area averaging, and faster."""
        if not isinstance(size, int):
            return self.coverage(size)
        level = self.at_least(size)
        down, across = (length / size for length in level.shape[:2])
        if max(down, across) >= 3:  # Too far for three taps.
            return self.coverage(size)
        level = cv2.GaussianBlur(level, (3, 3), sigmaX=_sigma(across), sigmaY=_sigma(down))
        return cv2.resize(level, (size, size), interpolation=cv2.INTER_LINEAR)

    def coverage(self, size: Size) -> np.ndarray:
        """A mask at `size`: by area averaging, or bilinearly along an axis that grows."""
        level = self.at_least(size) if isinstance(size, int) else self._levels[0]
        height, width = resized_shape(self._levels[0].shape, size)
        if height < level.shape[0] or width < level.shape[1]:
            level = shrink(level, min(level.shape[0], height), min(level.shape[1], width))
        if level.shape[:2] == (height, width):
            return level
        return cv2.resize(level, (width, height), interpolation=cv2.INTER_LINEAR)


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


def to_grid(logits: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """`logits` resized bilinearly to (height, width). Training and `predict` both use this."""
    height, width = size
    logits = np.asarray(logits, dtype=np.float32)
    if logits.shape == (height, width):
        return logits
    return cv2.resize(logits, (width, height), interpolation=cv2.INTER_LINEAR)
