"""The rule that turns a data set's mask values into foreground and ignored pixels."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

from trainables.data.labels.values import (
    ALL,
    NONE,
    WHITE,
    as_shown,
    brightness,
    classes_in,
    index_of,
    parse_value,
    shade_of,
    to_rgb,
)

_FIRST_FIELDS = ("foreground", "ignore", "by_index", "threshold", "clean_values")
_REMEMBERED_CODES = 32


class MaskValues(Protocol):
    """The values of one mask, or of all."""

    @property
    def codes(self) -> np.ndarray: ...
    @property
    def labels(self) -> tuple[str, ...]: ...


@dataclass(frozen=True)
class MaskReading:
    """With no field set, whatever is neither black nor labelled as background is foreground."""

    foreground: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    by_index: bool = False  # In a palette file a number is an index, not a grey level.
    # For JPEG and anti-aliased masks: the brightness from which a pixel is foreground or, where
    # values are named, the clean values of which each pixel takes the nearest.
    threshold: int = 1
    clean_values: tuple[str, ...] = ()
    names: tuple[str, ...] = ()  # Those of `foreground` and `ignore` that are labels, not values.
    white_is_zero: str = ""  # Whether such TIFF files count as `stored` or as `shown`.
    ignores_none: bool = False  # Although the data marks pixels to ignore.
    version: int = 2  # 1 in a run of segfront 0.1, whose files are decoded as they were then.

    @property
    def blurred(self) -> bool:
        return self.threshold > 1 or bool(self.clean_values)

    @property
    def chosen(self) -> tuple[str, ...]:
        """The values and names of the foreground, unless it is all but the background."""
        return () if self.foreground == (ALL,) else self.foreground

    def classify(self, mask: MaskValues) -> tuple[np.ndarray, np.ndarray]:
        """Which of the mask's codes are foreground, and which are ignored. Not to be changed."""
        # Most masks of a data set hold the same few values.
        rule = _classified if len(mask.codes) <= _REMEMBERED_CODES else _classified.__wrapped__
        return rule(self, mask.codes.tobytes(), mask.labels)

    def numbers(self, codes: np.ndarray) -> np.ndarray:
        shades, indices = shade_of(codes), index_of(codes)
        return np.where(indices >= 0, indices, shades) if self.by_index else shades

    def matches(
        self, codes: np.ndarray, labels: tuple[str, ...], names: tuple[str, ...]
    ) -> np.ndarray:
        shades, numbers = shade_of(codes), self.numbers(codes)
        found = np.zeros(len(codes), bool)
        for name in names:
            if name not in self.names:
                found |= (numbers if name.isdigit() else shades) == parse_value(name)
            elif labels:
                found |= np.array([name in label.split(",") for label in labels])
        return found

    def describe(self) -> str:
        kind = "palette index" if self.by_index else "value"
        if self.chosen:
            named = set(self.chosen) <= set(self.names)
            rule = f"foreground is {'class' if named else kind} {', '.join(self.chosen)}"
        elif self.threshold > 1:
            rule = f"foreground is a brightness of {self.threshold} or more"
        else:
            rule = "foreground is everything but the background"
        if self.ignore:
            rule += f"; {', '.join(self.ignore)} is ignored"
        if self.clean_values:
            rule += f"; each pixel counts as the nearest of {', '.join(self.clean_values)}"
        if self.white_is_zero:
            rule += f"; TIFF files in which white is zero count as {self.white_is_zero}"
        return f"JPEG or anti-aliased edges; {rule}" if self.blurred else rule

    def flags(self) -> list[str]:
        """The options that ask for this reading."""
        foreground = self.foreground or ((ALL,) if self.version == 1 and not self.blurred else ())
        given = {"foreground": foreground, "ignore": (NONE,) if self.ignores_none else self.ignore}
        return [
            word
            for flag, values in given.items()
            if values
            for word in (f"--{flag}", ",".join(values))
        ]

    def to_dict(self) -> dict[str, Any]:
        """A reading of version 1 stays as it was stored, being part of a fingerprint."""
        return {
            key: list(value) if isinstance(value, tuple) else value
            for key, value in asdict(self).items()
            if self.version > 1 or key in _FIRST_FIELDS
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "MaskReading":
        fields: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in stored.items()
        }
        fields.setdefault("version", 1)
        return cls(**fields)


@lru_cache(maxsize=4096)
def _classified(
    reading: MaskReading, packed: bytes, labels: tuple[str, ...]
) -> tuple[np.ndarray, np.ndarray]:
    codes = np.frombuffer(packed, np.int64)
    if reading.white_is_zero == "shown":
        codes = as_shown(codes)
    if reading.blurred and shade_of(codes).max() == 1:
        codes = shade_of(codes) * WHITE  # A 0/1 file among blurred 0/255 ones.
    wanted = brightness(codes) >= reading.threshold
    for place, label in enumerate(labels):
        wanted[place] = bool(classes_in(label)) if label else wanted[place]
    if reading.clean_values:
        codes = nearest(codes, np.array([parse_value(name) for name in reading.clean_values]))
    if reading.chosen:
        wanted = reading.matches(codes, labels, reading.chosen)
    ignored = reading.matches(codes, labels, reading.ignore)
    return wanted & ~ignored, ignored


def nearest(codes: np.ndarray, shades: np.ndarray) -> np.ndarray:
    """For each code, the one of `shades` that is closest in colour."""
    rgb = to_rgb(codes)
    return shades[np.argmin([((rgb - point) ** 2).sum(axis=1) for point in to_rgb(shades)], axis=0)]
