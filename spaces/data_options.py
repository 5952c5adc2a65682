"""Which data a run reads, and how."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from spaces.errors import UserError

MASK_ORIENTATIONS = ("upright", "stored")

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

    def __post_init__(self) -> None:
        for name in ("data", "images", "masks"):
            if (path := getattr(self, name)) is not None:
                object.__setattr__(self, name, Path(path).expanduser())
        for name in ("foreground", "ignore"):
            object.__setattr__(self, name, value_names(getattr(self, name)) or None)
        object.__setattr__(self, "split", split_shares(self.split))
        if self.data is None and (self.images is None) != (self.masks is None):
            raise UserError("--images and --masks go together. Give both, or --data alone.")
        if self.mask_orientation not in (None, *MASK_ORIENTATIONS):
            raise UserError(
                f"--mask-orientation is upright or stored, not '{self.mask_orientation}'."
            )

    @property
    def is_demo(self) -> bool:
        return self.data is None and self.images is None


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
