"""What a folder or a manifest lists, before any file is opened, and what is wrong with it."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class Pair:
    name: str  # The photo's path below the folder that holds all the photos.
    image: Path
    mask: Path
    split: str = ""
    stratum: str = ""
    group: str = ""
    folder: str = ""  # The folders of `name`, less those that name a split or the photos.
    columns: Mapping[str, str] = field(default_factory=dict, compare=False)  # Its manifest row.
    identity: str = ""  # Equal for identical photos.


@dataclass(frozen=True)
class Problem:
    """One kind of fault, with every file that has it. A fatal one stops a run."""

    summary: str
    cases: tuple[str, ...] = ()
    fatal: bool = False

    def text(self, most: int | None = 5) -> str:
        shown = list(self.cases[:most])
        if len(shown) < len(self.cases):
            shown.append(f"and {len(self.cases) - len(shown):,} more (`segfront check` lists all)")
        return "\n  ".join([self.summary, *shown])


@dataclass
class Diagnostics:
    """What there is to tell the user: decisions taken, and problems met."""

    notes: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    def fail(self, summary: str) -> None:
        self.problems.append(Problem(summary, fatal=True))

    def report(self, summary: str, cases: Iterable[object], fatal: bool = False) -> None:
        """Record a problem if it has any cases."""
        if listed := tuple(map(str, cases)):
            self.problems.append(Problem(f"{summary} ({len(listed):,}):", listed, fatal))


def portable(text: str) -> str:
    """A name as it reads on every system: accents composed, and bytes that are no text escaped."""
    raw = text.encode(errors="surrogateescape")
    return unicodedata.normalize("NFC", raw.decode(errors="backslashreplace"))


def shared_length(sequences: Sequence[Any]) -> int:
    """How many leading items, of texts or tuples, all of `sequences` have in common."""
    low, high = min(sequences, default=()), max(sequences, default=())
    return next((i for i, (a, b) in enumerate(zip(low, high, strict=False)) if a != b), len(low))


def names_of(photos: list[Path]) -> list[str]:
    """Names that stay the same wherever the data set is moved."""
    depth = shared_length([photo.parts[:-1] for photo in photos])
    return [portable("/".join(photo.parts[depth:])) for photo in photos]


def excerpt(names: Iterable[object], most: int = 6) -> str:
    listed = list(map(str, names))
    rest = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest
