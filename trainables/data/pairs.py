"""What a folder or a manifest lists, before any file is opened, and what is wrong with it."""

import json
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

SPLITS = ("train", "val", "test")
LINE_WIDTH = 10  # LabelMe's own.

Legend = tuple[tuple[str, str], ...]  # Mask values, each with the name of its class.


@dataclass(frozen=True)
class MaskForm:
    """All that it takes, beside its path, to read a mask."""

    # `image`, `mat`, `labelme`, `supervisely`, `coco` or `yolo`; `empty` for a photo with no
    # annotation; `pillow` for an image in a run of version 0.1.
    kind: str = "image"
    legend: Legend = ()
    parts: tuple[str, ...] = ()  # The paths of further files of the same mask.
    entry: str = ""  # The image's id in a COCO file, or the array's name in a .mat file.
    line_width: int = LINE_WIDTH
    size: tuple[int, int] | None = None  # The photo's, for shapes that are drawn on it.
    content: str = field(default="", repr=False)  # That entry of a COCO file, if it is at hand.

    def to_json(self) -> str:
        return json.dumps(vars(self) | {"content": ""})

    @classmethod
    def from_json(cls, text: str | None) -> "MaskForm":
        """No text stands for a plain image."""
        if not text:
            return PLAIN
        stored = json.loads(text)
        stored["legend"] = tuple(map(tuple, stored["legend"]))
        stored["parts"] = tuple(stored["parts"])
        return cls(**stored | {"size": stored["size"] and tuple(stored["size"])})


PLAIN, FIRST_RELEASE = MaskForm(), MaskForm("pillow")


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
    form: MaskForm = PLAIN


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

    def report_unusable(self, what: str, cases: Iterable[object], skip_bad: bool) -> None:
        if skip_bad:
            self.report(f"Left out by --skip-bad, as unusable {what}", cases)
        else:
            self.report(
                f"Unusable {what}; repair them, or leave them out with --skip-bad", cases, True
            )


def portable(text: str) -> str:
    """A name as it reads on every system: accents composed, and bytes that are no text escaped."""
    if text.isascii():
        return text
    raw = text.encode(errors="surrogateescape")
    return unicodedata.normalize("NFC", raw.decode(errors="backslashreplace"))


def class_name(text: str) -> str:
    """A class as it is compared and typed: `Cable` is `cable`, and a comma would end it."""
    return " ".join(portable(text).replace(",", " ").casefold().split())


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
