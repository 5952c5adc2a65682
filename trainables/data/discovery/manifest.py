"""A CSV file that lists the pairs, as a spreadsheet saves it."""

import csv
import io
import os
from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path

from spaces.errors import UserError
from spaces.names import spelling
from trainables.data.discovery.folders import folders_of
from trainables.data.discovery.keywords import MASK_RANKS, PHOTO_KEYWORDS, SPLIT_KEYWORDS, keywords
from trainables.data.pairs import Diagnostics, Pair, excerpt, names_of, portable
from trainables.data.photos.files import is_image
from trainables.data.text_files import read_text

_HEADER_WITHIN = 20  # Rows. A title and notes may come before it.
_NAMING_WORDS = {"path", "paths", "file", "files", "name", "filename", "filepath", "ground"}
_OPTIONAL = {
    "split": "split", "set": "split", "subset": "split", "partition": "split",
    "group": "group", "groupid": "group", "stratum": "stratum", "strata": "stratum",
}  # fmt: skip


def manifest_among(root: Path, files: list[Path], diagnostics: Diagnostics) -> list[Pair] | None:
    """The pairs of the one manifest at the top of `root`: its groups must not be lost."""
    tables = [path for path in files if path.parent == root and path.suffix.lower() == ".csv"]
    manifests = [path for path in tables if _has_header(path)]
    if len(manifests) == 1:
        own = Diagnostics()
        pairs = read_manifest(manifests[0], None, None, own)
        present = set(files)
        if any({pair.image, pair.mask} <= present for pair in pairs):
            diagnostics.notes += [f"Following the manifest {manifests[0]}.", *own.notes]
            diagnostics.problems += own.problems
            listed = {path for pair in pairs for path in (pair.image, pair.mask)}
            unlisted = [path for path in files if is_image(path) and path not in listed]
            diagnostics.report("Left out, not being in the manifest", unlisted)
            return pairs
    if manifests:
        diagnostics.notes.append(
            f"Going by the folders, not by {excerpt(path.name for path in manifests)}. To follow a "
            "manifest, give it as the data."
        )
    return None


def read_manifest(
    path: Path, images: Path | None, masks: Path | None, diagnostics: Diagnostics
) -> list[Pair]:
    """Its paths start from `images` and `masks` if those are given, and else from its folder."""
    if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        raise UserError(
            f"{path} is neither a folder nor a CSV file. Unpack an archive, and save a "
            "spreadsheet as CSV UTF-8."
        )
    header, rows = _table(read_text(path), path)
    places = _columns(header)
    if len(set(named := [spelling(name) for name in header if name])) < len(named):
        raise UserError(f"{path} has two columns of the same name: {', '.join(header)}.")
    entries: dict[tuple[Path, Path], dict[str, str]] = {}
    incomplete, repeated, wrong = [], [], []
    listings: dict[Path, dict[str, str]] = {}
    for line, row in rows:
        cells = [*row, *[""] * len(header)]
        columns = {spelling(name): cell for name, cell in zip(header, cells, strict=False) if name}
        columns |= {name: cells[place] for name, place in places.items()}
        split = columns.get("split", "")
        columns["split"] = SPLIT_KEYWORDS.get(spelling(split), "")
        if row == header:
            continue
        if not (columns["image"] and columns["mask"]):
            incomplete.append(f"line {line}: {excerpt(filter(None, row))}")
        elif any(row[len(header) :]):
            wrong.append(f"line {line} has more cells than the header")
        elif split and not columns["split"]:
            wrong.append(f"line {line}: the split '{split}' is not train, val or test")
        else:
            photo = _located(images or path.parent, columns["image"], listings)
            key = photo, _located(masks or path.parent, columns["mask"], listings)
            if key not in entries:
                entries[key] = columns
            elif entries[key] == columns:
                repeated.append(f"line {line}: {columns['image']}")
            else:
                wrong.append(f"line {line} lists {columns['image']} again, with other values")
    photos = [photo for photo, _ in entries]
    wrong += [f"{photo} has {n} masks" for photo, n in Counter(photos).items() if n > 1]
    diagnostics.report(f"Rows to correct in {path}", wrong, fatal=True)
    diagnostics.report(f"Left out, lacking an image or a mask in {path}", incomplete)
    diagnostics.report(f"Used once, though repeated in {path}", repeated)
    folders = {file: folder for folder in folders_of(photos) for file in folder.files}
    return [
        Pair(
            name,
            image,
            mask,
            columns["split"] if "split" in places else folders[image].split,
            label(columns.get("stratum", "")),
            label(columns.get("group", "")),
            "/".join(folders[image].subject),
            columns,
        )
        for name, ((image, mask), columns) in zip(names_of(photos), entries.items(), strict=True)
    ]


def label(cell: str) -> str:
    """A group or stratum as it is compared: `Tree 1` and `tree  1` are the same tree."""
    return " ".join(portable(cell).casefold().split())


def _has_header(path: Path) -> bool:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return _find_header(file.read(20_000)) is not None


def _find_header(text: str) -> tuple[str, int] | None:
    """The delimiter and the row at which the columns image and mask appear."""
    for place, line in enumerate(text.splitlines()[:_HEADER_WITHIN]):
        for delimiter in ",;\t|":
            cells = next(
                csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), []
            )
            if {"image", "mask"} <= _columns(cells).keys():
                return delimiter, place
    return None


def _table(text: str, path: Path) -> tuple[list[str], list[tuple[int, list[str]]]]:
    if (found := _find_header(text)) is None:
        raise UserError(
            f"{path} has no row that names the columns image and mask within its first "
            f"{_HEADER_WITHIN} lines. Add one; split, group and stratum are optional."
        )
    delimiter, skipped = found
    lines = islice(io.StringIO(text), skipped, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(skipped + reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise UserError(f"{path}, line {skipped + reader.line_num}: {error}.") from None
    return rows[0][1], [(line, row) for line, row in rows[1:] if any(row)]


def _columns(header: list[str]) -> dict[str, int]:
    """Where the known columns are. `image`, `Image path` and `img_file` all name the photos."""
    places: dict[str, int] = {}
    # A column named just `mask` goes before one named `label`, which may hold a class.
    exact = {"image", "mask", *_OPTIONAL.values()}
    ranked = sorted(enumerate(header), key=lambda cell: exact.isdisjoint(keywords(cell[1])))
    for place, name in ranked:
        said = set(keywords(name)) - _NAMING_WORDS
        if said & MASK_RANKS.keys() and said <= MASK_RANKS.keys() | PHOTO_KEYWORDS:
            places.setdefault("mask", place)
        elif said and said <= PHOTO_KEYWORDS:
            places.setdefault("image", place)
        elif spelling(name) in _OPTIONAL:
            places.setdefault(_OPTIONAL[spelling(name)], place)
    return places


def _located(base: Path, cell: str, listings: dict[Path, dict[str, str]]) -> Path:
    """The file that a cell names. Windows and macOS forgive other case and accents, so we do."""
    path = Path(os.path.normpath(base / cell.replace("\\", "/").replace("\0", "")))
    if os.path.lexists(path):
        return path
    found = Path(path.anchor)
    for part in path.parts[1:]:
        if not os.path.lexists(found / part):
            if found not in listings:
                listings[found] = {}
                with suppress(OSError):
                    listings[found] = {
                        label(entry.name): entry.name for entry in sorted(found.iterdir())
                    }
            if label(part) not in listings[found]:
                return path
            part = listings[found][label(part)]
        found /= part
    return found
