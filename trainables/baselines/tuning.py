"""Giving each filter the settings with the best mean IoU on some labelled photos."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate, product

import cv2
import numpy as np

from trainables.baselines.filters import CHANNELS, RIDGES, Filter, channel_of, ridges
from trainables.metrics.scoring import Truth

OCTAVES, MOST_OCTAVES = 5, 3  # Those that are tried, and the most that one filter combines.
RIDGE_CHANNELS = ("brightness", "green", "blue", "greenness")
WINDOW = 256  # Of a large photo, only some squares of this side are looked at.

Counts = dict[Filter, np.ndarray]  # The histograms of its response: on foreground, on background.


def level_counts(photo: np.ndarray, truth: Truth, pixels: float) -> Counts:
    """What each filter would mark of one photo, estimated from about so many of its pixels."""
    totals: Counts = {}
    foreground, ignored = truth.foreground, truth.ignored
    background = ~foreground if ignored is None else ~(foreground | ignored)
    for window, weight in _windows(foreground, pixels):
        sides = [own[window].astype(np.uint8) for own in (foreground, background)]
        for candidate, response in _responses(photo[window]):
            counts = np.array(
                [cv2.calcHist([response], [0], own, [256], [0, 256]).ravel() for own in sides]
            )
            totals[candidate] = totals.get(candidate, 0) + weight * counts.astype(float)
    return totals


def best_filters(photos: Iterable[Counts]) -> tuple[Filter, Filter]:
    """The best threshold and the best ridge filter, from each photo's `level_counts`."""
    counted = list(photos)
    candidates = list(counted[0])
    histograms = np.array([[counts[candidate] for candidate in candidates] for counts in counted])
    totals = histograms.sum(axis=-1, keepdims=True)
    hits, alarms = np.moveaxis(totals - histograms.cumsum(axis=-1), 2, 0)
    union = totals[:, :, 0] + alarms
    # As in scoring: an empty mask counts only against a filter that marks something on it.
    defined = union > 1e-6
    means = (hits / np.where(defined, union, 1)).sum(axis=0) / np.maximum(defined.sum(axis=0), 1)

    def best(methods: Iterable[str]) -> Filter:
        own = (place for place, each in enumerate(candidates) if each.method in methods)
        place = max(own, key=lambda place: means[place].max())
        return replace(candidates[place], level=int(means[place].argmax()))

    return best(["threshold"]), best(RIDGES)


def _windows(foreground: np.ndarray, pixels: float) -> Iterator[tuple[tuple[slice, slice], float]]:
    """Squares of a grid, and how many each stands for.

    Those with foreground are drawn more often, or a rare foreground would be missed.
    """
    if foreground.size <= max(pixels, 4 * WINDOW**2):
        yield (slice(None), slice(None)), 1
        return
    cuts = (
        np.linspace(0, side, math.ceil(side / WINDOW) + 1).astype(int) for side in foreground.shape
    )
    windows = list(product(*(map(slice, own[:-1], own[1:]) for own in cuts)))
    areas = np.array([np.count_nonzero(foreground[window]) for window in windows])
    shares = areas + max(areas.mean(), 1)
    shares, count = shares / shares.sum(), max(round(pixels / WINDOW**2), 4)
    for place in np.searchsorted(shares.cumsum(), (np.arange(count) + 0.5) / count):
        yield windows[place], 1 / (count * shares[place])


def _responses(photo: np.ndarray) -> Iterator[tuple[Filter, np.ndarray]]:
    for channel in CHANNELS:
        plane = channel_of(photo, channel)
        yield Filter("threshold", channel), plane
        yield Filter("threshold", channel, dark=True), ~plane
        for method in RIDGES if channel in RIDGE_CHANNELS else ():
            both = [ridges(plane, method, octave) for octave in range(OCTAVES)]
            for dark, first in product((False, True), range(OCTAVES)):
                own = (pair[dark] for pair in both[first : first + MOST_OCTAVES])
                for last, strongest in enumerate(accumulate(own, np.maximum), first):
                    yield Filter(method, channel, dark, tuple(range(first, last + 1))), strongest
