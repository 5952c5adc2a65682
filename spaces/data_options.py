"""Which data a run reads, and how."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from spaces.errors import UserError
from spaces.settings import flag

CHOICES = {
    "mask_orientation": ("upright", "stored"),
    "extra_masks": ("join", "skip"),
    "unlabelled": ("skip", "empty"),
}
WIDEST_LINE = 1000

# Mask values as a caller may give them: 255, "1,2", "#800000" or a list of these.
Values = str | int | Iterable[str | int] | None


@dataclass(frozen=True)
class DataOptions:
    """Each field but `prefer_stratify_by` is the flag of the same name; docs/data.md has them."""

    data: Path | None = None
    images: Path | None = None
    masks: Path | None = None
    foreground: Values = None
    ignore: Values = None
    mask_name: str | None = None
    mask_orientation: str | None = None
    skip_bad: bool = False
    stratify_by: str | None = None
    # A preset's pattern. Unlike the flag, it gives way, with a note, where it matches nothing.
    prefer_stratify_by: str | None = None
    group_by: str | None = None
    split: tuple[float, ...] = (0.6, 0.2, 0.2)
    resplit: bool = False
    seed: int = 0
    extra_masks: str | None = None
    unlabelled: str | None = None
    line_width: int | None = None
    intensity: str | tuple[float, float] | None = None

    def __post_init__(self) -> None:
        for name in ("data", "images", "masks"):
            if (path := getattr(self, name)) is not None:
                object.__setattr__(self, name, Path(path).expanduser())
        for name in ("foreground", "ignore"):
            object.__setattr__(self, name, value_names(getattr(self, name)) or None)
        object.__setattr__(self, "split", split_shares(self.split))
        if self.data is None and (self.images is None) != (self.masks is None):
            raise UserError("--images and --masks go together. Give both, or --data alone.")
        for name, choices in CHOICES.items():
            if (choice := getattr(self, name)) not in (None, *choices):
                raise UserError(f"{flag(name)} is {' or '.join(choices)}, not '{choice}'.")
        if self.line_width not in (None, *range(1, WIDEST_LINE + 1)):
            raise UserError(f"--line-width is 1 to {WIDEST_LINE} pixels, not {self.line_width}.")
        if self.intensity is not None:
            object.__setattr__(self, "intensity", _black_and_white(self.intensity))

    @property
    def is_demo(self) -> bool:
        return self.data is None and self.images is None

    def check_command(self) -> list[str]:
        """The `segfront check` that finds the same files."""
        words = ["segfront", "check", *([str(self.data)] if self.data else [])]
        for name in ("images", "masks", "mask_name", "line_width", *CHOICES):
            if (value := getattr(self, name)) is not None:
                words += [flag(name), str(value)]
        return words + ["--skip-bad"] * self.skip_bad


def _black_and_white(given: str | Iterable[float]) -> tuple[float, float]:
    try:
        black, white = map(float, given.split(",") if isinstance(given, str) else given)
    except (TypeError, ValueError):
        black = white = 0
    if not -math.inf < black < white < math.inf:
        raise UserError(f"--intensity {given} is not black and then white, such as 0,4095.")
    return black, white


def value_names(values: Values) -> tuple[str, ...]:
    """One text for each mask value given."""
    if values is None:
        return ()
    if isinstance(values, str) or not isinstance(values, Iterable):
        values = [values]
    text = ",".join(map(str, values))
    return tuple(name.strip().lower() for name in text.split(",") if name.strip())


def split_shares(shares: str | Iterable[float]) -> tuple[float, ...]:
    """The train, validation and test shares, from fractions or percentages."""
    parts = re.split(r"[,/:]", shares.replace("%", "")) if isinstance(shares, str) else shares
    try:
        numbers = [float(part) for part in parts]
    except ValueError:
        numbers = []
    whole = next((n for n in (1, 100) if math.isclose(sum(numbers), n, rel_tol=0.011)), None)
    if len(numbers) != 3 or whole is None or min(numbers) <= 0:
        raise UserError(
            f"--split {shares} is not three positive shares (train, validation, test) that add up "
            "to 1 or 100, such as 70,15,15."
        )
    return tuple(number / whole for number in numbers)
