"""Marking everything, a plain threshold and two ridge filters: a photo in, a mask out."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import cv2
import numpy as np

from trainables.data.photos.resize import shrink, to_grid

# Weights of red, green and blue, and an offset that keeps the result within a byte.
CHANNELS = {
    "brightness": (0.299, 0.587, 0.114, 0),
    "red": (1, 0, 0, 0),
    "green": (0, 1, 0, 0),
    "blue": (0, 0, 1, 0),
    "greenness": (-0.5, 1, -0.5, 128),
    "redness": (1, -0.5, -0.5, 128),
    "blueness": (-0.5, -0.5, 1, 128),
}
SIGMA = 1.4  # Of the Hessian, in the pixels of an octave. It suits lines of twice that width.
BETA = 0.5  # Frangi's tolerance for blobs.
TOP_HAT = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))
GAIN = 16  # A ridge response's root times this fits a byte, and keeps faint lines apart.

Responses = tuple[np.ndarray, np.ndarray]  # To light lines, and to dark ones.


@dataclass(frozen=True)
class Filter:
    """`method` is `everything`, `threshold`, or one of `RIDGES`. What exceeds `level` is marked.

    A ridge filter takes its strongest response over `octaves`, each a halving of the photo.
    """

    method: str
    channel: str = "brightness"
    dark: bool = False
    octaves: tuple[int, ...] = ()
    level: int = 0

    def mask(self, photo: np.ndarray) -> np.ndarray:
        if self.method == "everything":
            return np.ones(photo.shape[:2], bool)
        plane = channel_of(photo, self.channel)
        if self.method == "threshold":
            return (~plane if self.dark else plane) > self.level
        responses = (ridges(plane, self.method, octave)[self.dark] for octave in self.octaves)
        return reduce(np.maximum, responses) > self.level

    def describe(self) -> str:
        if self.method == "everything":
            return "every pixel is marked"
        if self.method == "threshold":
            side = f"below {255 - self.level}" if self.dark else f"above {self.level}"
            return f"{self.channel} {side}, on a scale of 0 to 255"
        name = "Frangi's filter" if self.method == "frangi" else "a top-hat filter"
        widths = dict.fromkeys(str(3 * 2 ** self.octaves[end]) for end in (0, -1))
        return (
            f"{name} for lines of {'low' if self.dark else 'high'} {self.channel}, "
            f"about {' to '.join(widths)} pixels wide"
        )


def channel_of(photo: np.ndarray, name: str) -> np.ndarray:
    return cv2.transform(np.ascontiguousarray(photo), np.array([CHANNELS[name]], np.float32))


def ridges(plane: np.ndarray, method: str, octave: int) -> Responses:
    """The responses at one octave, as bytes of the plane's size."""
    height, width = plane.shape
    small = shrink(plane, *(math.ceil(side / 2**octave) for side in plane.shape))
    light, dark = (
        cv2.convertScaleAbs(to_grid(cv2.sqrt(response), (height, width)), alpha=GAIN)
        for response in RIDGES[method](small.astype(np.float32))
    )
    return light, dark


def _frangi(plane: np.ndarray) -> Responses:
    """Frangi et al., MICCAI 1998, Eq. 15, in the limit of a large c and as its square root.

    A threshold follows, so only the order of the responses counts, and no c has to be chosen.
    """
    smooth = cv2.GaussianBlur(plane, (0, 0), SIGMA)
    xx, yy = (cv2.Sobel(smooth, -1, x, 2 - x, ksize=1, scale=SIGMA**2) for x in (2, 0))
    xy = cv2.Sobel(smooth, -1, 1, 1, ksize=3, scale=SIGMA**2 / 4)
    mean, spread = (xx + yy) / 2, cv2.magnitude((xx - yy) / 2, xy)
    across, along = np.abs(mean) + spread, np.abs(mean) - spread  # The eigenvalues, up to sign.
    blobness = along / (across + 1e-6)
    response = cv2.magnitude(across, along) * cv2.exp(blobness * blobness * (-0.25 / BETA**2))
    light = response * (mean < 0)
    return light, response - light


def _top_hat(plane: np.ndarray) -> Responses:
    smooth = cv2.GaussianBlur(plane, (0, 0), SIGMA / 2)
    return (
        cv2.morphologyEx(smooth, cv2.MORPH_TOPHAT, TOP_HAT),
        cv2.morphologyEx(smooth, cv2.MORPH_BLACKHAT, TOP_HAT),
    )


RIDGES: dict[str, Callable[[np.ndarray], Responses]] = {"frangi": _frangi, "top_hat": _top_hat}
