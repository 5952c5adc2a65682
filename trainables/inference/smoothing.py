"""Following the motion between frames, to average predictions over time and to measure flicker."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from trainables.data.photos.resize import grid_size, shrink
from trainables.inference.predictor import sigmoid
from trainables.metrics.thresholds import logit

MEMORY = 0.85  # The weight of a frame, as a share of the next one's.
_FLOW_SIDE, _LEAST_SIDE = 960, 64  # Motion is found in frames of this size at most, and at least.
_HYSTERESIS = np.float32(0.2)  # In logits: by so much a pixel leans to the side that it was on.
_SUREST, _MOST_LIFT, _AREA_STEP = 1e-7, 1, 3
_SAMPLE_STEP, _TEXTURED_SHARE = 8, 0.1
_ALIGNED_SIDE, _ALIGNING = 256, (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 4, 1e-4)
_PATCH = (15, 15)
# Mean differences over a patch, in grey levels. By so much the flow must explain it better than the
# camera's motion does. And between these two, its past goes from trusted to forgotten.
_CLEARLY_BETTER, _MISMATCH = 1.0, (6.0, 12.0)


@dataclass(frozen=True)
class Motion:
    """For each pixel: its column and row in the frame before, and from 0 to 1 how sure that is."""

    sources: np.ndarray
    trust: np.ndarray

    def carried(self, pixels: np.ndarray, method: int = cv2.INTER_LINEAR) -> np.ndarray:
        """Pixels of the frame before, moved to where they are now."""
        return _sampled(pixels, self.sources, method)


class Tracker:
    """The motion is the camera's, a homography, except where optical flow fits clearly better.

    Flow (DIS: Kroeger et al., ECCV 2016) follows near branches, which pass faster than what lies
    behind them. But alone it wanders by a pixel wherever there is little texture.
    """

    def __init__(self) -> None:
        self._shape: tuple[int, ...] = ()

    def _start(self, frame: np.ndarray) -> None:
        self._shape = frame.shape[:2]
        self._before = self._grey(frame)
        self._grid, self._whole_grid = _grid(self._before.shape), _grid(self._shape)
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)

    def follow(self, frame: np.ndarray, found: np.ndarray, earlier: np.ndarray) -> Motion | None:
        """`found` is the frame's probabilities, and `earlier` those for the frame before.

        None for the first frame, and for one of a new size.
        """
        if frame.shape[:2] != self._shape:
            self._start(frame)
            return None
        before, now = self._before, self._grey(frame)
        self._before = now
        sources = self._grid + self._flow.calc(now, before, None)  # type: ignore[call-overload]
        mismatch = _mismatch(now, before, sources)
        if (matrix := self._camera(now, sources)) is not None:
            camera = cv2.perspectiveTransform(self._grid, self._aligned(matrix, found, earlier))
            own = _mismatch(now, before, camera)
            fits = own < mismatch + _CLEARLY_BETTER
            sources, mismatch = (
                np.where(fits[..., None], camera, sources),
                np.minimum(own, mismatch),
            )
        least, most = _MISMATCH
        trust = ((most - mismatch) / (most - least)).clip(0, 1)
        trust *= cv2.remap(np.ones_like(now), sources, None, cv2.INTER_NEAREST)
        height, width = self._shape
        steps = (sources - self._grid) * np.divide((width, height), now.shape[::-1], dtype="f4")
        whole = self._whole_grid + cv2.resize(steps, (width, height))
        return Motion(whole, cv2.resize(trust, (width, height)))

    def _camera(self, now: np.ndarray, sources: np.ndarray) -> np.ndarray | None:
        """The homography that fits the flow at the places that have most texture."""
        every = np.s_[_SAMPLE_STEP // 2 :: _SAMPLE_STEP, _SAMPLE_STEP // 2 :: _SAMPLE_STEP]
        texture = cv2.cornerMinEigenVal(now, _SAMPLE_STEP)[every]
        chosen = texture >= np.quantile(texture, 1 - _TEXTURED_SHARE)
        matrix, _ = cv2.findHomography(self._grid[every][chosen], sources[every][chosen], cv2.LMEDS)
        return matrix

    def _aligned(self, matrix: np.ndarray, found: np.ndarray, earlier: np.ndarray) -> np.ndarray:
        """`matrix`, refined on the strokes themselves (ECC: Evangelidis and Psarakis, 2008).

        A codec moves faint texture by its own guess, so the flow there is off by enough to smear.
        """
        shape = grid_size(self._before.shape, _ALIGNED_SIDE)
        down, across = np.divide(self._before.shape, shape)
        enlarging = np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]])
        small = np.linalg.inv(enlarging) @ matrix @ enlarging
        now, before = (
            cv2.resize(own, shape[::-1], interpolation=cv2.INTER_AREA) for own in (found, earlier)
        )
        start = (small / small[2, 2]).astype(np.float32)
        try:
            _, small = cv2.findTransformECC(now, before, start, cv2.MOTION_HOMOGRAPHY, _ALIGNING)
        except cv2.error:  # Nothing is found, or nothing like it was.
            return matrix
        return enlarging @ small @ np.linalg.inv(enlarging)

    def _grey(self, frame: np.ndarray) -> np.ndarray:
        size = (max(side, _LEAST_SIDE) for side in grid_size(self._shape, _FLOW_SIDE))
        return shrink(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), *size)


class Smoother:
    """A mean of the probabilities so far. Older frames count less, and mismatched ones nothing.

    It looks only back, so a drone could do the same in flight. `decide` makes a mask of logits by
    `threshold`, and may clean it up.
    """

    def __init__(self, threshold: float, decide: Callable[[np.ndarray], np.ndarray]) -> None:
        self._level, self._decide, self._tracker = logit(threshold), decide, Tracker()
        self._mean = self._weights = self._sides = np.zeros(0, np.float32)
        self._lift = 0.0
        self.flicker, self.smoothed_flicker = Flicker(), Flicker()

    def add(self, frame: np.ndarray, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The next frame's smoothed logits, and their mask."""
        own = sigmoid(logits)  # Unlike a logit, one frame's probability cannot outweigh many.
        if motion := self._tracker.follow(frame, own, self._mean):
            past = motion.carried(self._weights) * motion.trust * np.float32(MEMORY)
            self._weights = past + 1
            # Moved bilinearly again and again, a thin line would fade.
            self._mean = (motion.carried(self._mean, cv2.INTER_CUBIC) * past + own) / self._weights
            mean = self._mean.clip(_SUREST, 1 - _SUREST)
            smoothed = np.log(mean / (1 - mean)) + motion.carried(self._sides) * motion.trust
            self._lift += (1 - MEMORY) * (self._shortfall(smoothed, logits) - self._lift)
            smoothed += self._lift * motion.trust
        else:
            self._mean, self._weights, smoothed = own, np.ones_like(own), logits
        self._sides = np.where(smoothed > self._level, _HYSTERESIS, -_HYSTERESIS)
        mask = self._decide(smoothed)
        self.flicker.add(self._decide(logits), motion)
        self.smoothed_flicker.add(mask, motion)
        return smoothed, mask

    def _shortfall(self, smoothed: np.ndarray, logits: np.ndarray) -> float:
        """What to add to `smoothed` for the area that `logits` give. A mean thins faint strokes."""
        every = np.s_[::_AREA_STEP, ::_AREA_STEP]
        background = np.mean(logits[every] <= self._level)
        if background in (0, 1):
            return 0
        gap = self._level - np.quantile(smoothed[every], background)
        return float(np.clip(gap, -_MOST_LIFT, _MOST_LIFT))


class Flicker:
    """Of the pixels in a frame's mask or in the moved one before it, the share in one alone."""

    def __init__(self) -> None:
        self._before, self._changed, self._marked = np.zeros(0, bool), 0, 0

    def add(self, mask: np.ndarray, motion: Motion | None) -> None:
        if motion:
            moved = motion.carried(self._before.view(np.uint8) * np.uint8(255)) > 127
            seen = motion.trust > 0
            self._changed += int(np.count_nonzero((mask ^ moved) & seen))
            self._marked += int(np.count_nonzero((mask | moved) & seen))
        self._before = mask

    @property
    def share(self) -> float | None:
        return float(self._changed / self._marked) if self._marked else None


def _grid(shape: tuple[int, ...]) -> np.ndarray:
    return np.dstack(list(np.indices(shape, np.float32)[::-1]))


def _sampled(pixels: np.ndarray, sources: np.ndarray, method: int = cv2.INTER_LINEAR) -> np.ndarray:
    return cv2.remap(pixels, sources, None, method, borderMode=cv2.BORDER_REPLICATE)


def _mismatch(now: np.ndarray, before: np.ndarray, sources: np.ndarray) -> np.ndarray:
    return cv2.boxFilter(cv2.absdiff(now, _sampled(before, sources)), cv2.CV_32F, _PATCH)
