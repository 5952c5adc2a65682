"""The rule that turns a data set's mask values into foreground and ignored pixels."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from trainables.data.labels.values import WHITE, brightness, index_of, parse_value, shade_of, to_rgb


@dataclass(frozen=True)
class MaskReading:
    """With no field set, whatever is not black is foreground."""

    foreground: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    by_index: bool = False  # In a palette file a number is an index, not a grey level.
    # For JPEG and anti-aliased masks: the brightness from which a pixel is foreground or, where
    # values are named, the clean values of which each pixel takes the nearest.
    threshold: int = 1
    clean_values: tuple[str, ...] = ()

    @property
    def blurred(self) -> bool:
        return self.threshold > 1 or bool(self.clean_values)

    def classify(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of the codes of one file are foreground, and which are ignored."""
        if self.blurred and shade_of(codes).max() == 1:
            codes = shade_of(codes) * WHITE  # A 0/1 file among blurred 0/255 ones.
        level = brightness(codes)
        if self.clean_values:
            codes = nearest(codes, np.array([parse_value(name) for name in self.clean_values]))
        ignored = self.matches(codes, self.ignore)
        wanted = (
            self.matches(codes, self.foreground) if self.foreground else level >= self.threshold
        )
        return wanted & ~ignored, ignored

    def matches(self, codes: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
        shades, indices = shade_of(codes), index_of(codes)
        numbers = np.where(indices >= 0, indices, shades) if self.by_index else shades
        found = np.zeros(len(codes), bool)
        for name in names:
            found |= (numbers if name.isdigit() else shades) == parse_value(name)
        return found

    def describe(self) -> str:
        kind = "palette index" if self.by_index else "value"
        if self.foreground:
            rule = f"foreground is {kind} {', '.join(self.foreground)}"
        elif self.threshold > 1:
            rule = f"foreground is a brightness of {self.threshold} or more"
        else:
            rule = "foreground is everything but black (0)"
        if self.ignore:
            rule += f"; {', '.join(self.ignore)} is ignored"
        if self.clean_values:
            rule += f"; each pixel counts as the nearest of {', '.join(self.clean_values)}"
        return f"JPEG or anti-aliased edges; {rule}" if self.blurred else rule

    def to_dict(self) -> dict[str, Any]:
        return {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "MaskReading":
        fields: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in stored.items()
        }
        return cls(**fields)


def nearest(codes: np.ndarray, shades: np.ndarray) -> np.ndarray:
    """For each code, the one of `shades` that is closest in colour."""
    rgb = to_rgb(codes)
    return shades[np.argmin([((rgb - point) ** 2).sum(axis=1) for point in to_rgb(shades)], axis=0)]
