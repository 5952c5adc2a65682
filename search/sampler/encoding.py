"""Configurations as vectors, and how much each part is expected to matter before any data."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

Params = Mapping[str, Any]

# No key of a study starts with a space.
LOG_COST, LOG_STEPS, PRIOR_MEAN = " log cost", " log steps", " prior mean"
FREQUENCIES = np.array([2, 3, 4])  # Of a number's cosine features. Higher ones fit finer bumps.
MOST_WORDS = 32  # Each adds a column.

# Prior variance of the additive effect, and squared inverse length scale in the interactions.
# The keys divide theirs equally. Each is only the centre of a broad prior.
NAME, TREND, CURVATURE = (1.5, 1.0), (0.6, 0.5), (0.25, 0.15)
OWN_PRIORS = {
    LOG_STEPS: [(0.3, 0.1), (0.02, 0.01)],
    LOG_COST: [(0.3, 0.25), (0.05, 0.02)],
    PRIOR_MEAN: [(0.5, 0.1), (0.02, 0.01)],
}


def is_number(value: Any) -> bool:
    return isinstance(value, (float, int, np.number)) and math.isfinite(value)


class Encoding:
    """Names are one-hot. A number is a linear trend plus cosines, for effects that bend.

    Names that share a word, as resnet18 and resnet34 do, also share a column.
    `rows` set the ranges. Only the names in `seen` get a column each: a model cannot tell the
    others apart anyway.
    """

    def __init__(self, rows: Sequence[Params], seen: Sequence[Params]) -> None:
        self._ranges: dict[str, tuple[bool, float, float]] = {}
        self._names: dict[str, dict[Any, int]] = {}
        self._words: dict[str, list[str]] = {}
        for key in sorted({key for row in rows for key in row}):
            values = {row[key] for row in rows if key in row}
            if len(values) > 1 and all(map(is_number, values)):
                low, high = float(min(values)), float(max(values))
                log = key not in OWN_PRIORS and low > 0 and _spread_in_ratios(values)
                self._ranges[key] = (
                    (log, math.log(low), math.log(high)) if log else (log, low, high)
                )
            elif len(values) > 1 or any(key not in row for row in rows):
                names = dict.fromkeys(row.get(key, ...) for row in seen)
                self._names[key] = {name: column for column, name in enumerate(names)}
                if words := _shared_words(values):
                    self._words[key] = words
        share = 1 / max(1, len({*self._ranges, *self._names} - set(OWN_PRIORS)))
        widths, priors = [], []
        for key in self._ranges:
            widths += [1, len(FREQUENCIES) + 1]
            priors += list(OWN_PRIORS.get(key, np.multiply([TREND, CURVATURE], share)))
        for columns in self._names.values():
            widths.append(len(columns) + 1)
            priors.append(np.multiply(NAME, share))
        for words in self._words.values():
            widths.append(len(words))
            priors.append(np.multiply(TREND, share))
        self.groups = np.repeat(np.arange(len(widths)), widths)
        self.priors = np.reshape(priors, (-1, 2))

    def __call__(self, rows: Sequence[Params]) -> np.ndarray:
        blocks = [np.empty((len(rows), 0))]
        for key in self._ranges:
            unit = self._unit(rows, key)[:, None]
            cosines = np.cos(np.pi * FREQUENCIES * np.clip(unit, 0, 1)) * 2 / FREQUENCIES
            blocks += [3 * (unit - 0.5), cosines, np.isnan(unit)]
        for key, columns in self._names.items():
            block = np.zeros((len(rows), len(columns) + 1))
            block[np.arange(len(rows)), [columns.get(row.get(key, ...), -1) for row in rows]] = 1
            blocks.append(block)
        for key, words in self._words.items():
            own = [_words_of(row.get(key)) for row in rows]
            blocks.append(np.transpose([[word in some for some in own] for word in words]))
        return np.nan_to_num(np.hstack(blocks))

    def trend(self, x: np.ndarray, key: str | None = None) -> np.ndarray:
        """One number's trend column, from -1.5 to 1.5, or the sum of all numbers'."""
        columns = [
            i * (len(FREQUENCIES) + 2) for i, own in enumerate(self._ranges) if key in (own, None)
        ]
        return x[:, columns].sum(axis=1)

    def centred(self, x: np.ndarray, key: str) -> np.ndarray:
        """A number in its own units, less the middle of its range."""
        _, low, high = self._ranges.get(key, (False, 0, 0))
        return self.trend(x, key) * (high - low) / 3

    def _unit(self, rows: Sequence[Params], key: str) -> np.ndarray:
        log, low, high = self._ranges[key]
        values = np.array([row.get(key, np.nan) for row in rows], dtype=float)
        return ((np.log(np.maximum(values, 1e-300)) if log else values) - low) / (high - low)


@lru_cache(maxsize=4096)
def _words_of(name: Any) -> frozenset[str]:
    return frozenset(re.findall("[a-z]{2,}", name.lower()) if isinstance(name, str) else ())


def _shared_words(names: set[Any]) -> list[str]:
    counts = Counter(word for name in names for word in _words_of(name))
    shared = [word for word, count in counts.items() if 1 < count < len(names)]
    return sorted(shared, key=lambda word: (-counts[word], word))[:MOST_WORDS]


def _spread_in_ratios(values: set[Any]) -> bool:
    """Whether the middle value is nearer the geometric than the arithmetic centre."""
    numbers = np.array(list(values), dtype=float)
    low, middle, high = numbers.min(), np.median(numbers), numbers.max()
    return bool(abs(middle - np.sqrt(low * high)) < abs(middle - (low + high) / 2))
