"""A split published as text files that list names, as Pascal VOC's is."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PurePosixPath

from trainables.data.discovery.keywords import SPLIT_KEYWORDS
from trainables.data.pairs import Diagnostics, Pair, excerpt, portable
from trainables.data.photos.files import SUFFIXES
from trainables.data.text_files import read_text

LIST_NAME = re.compile(rf"(trainval|{'|'.join(SPLIT_KEYWORDS)})(_list)?\.(txt|lst)")
_FIRST_PATH = re.compile(rf"(.*?(?:{'|'.join(map(re.escape, SUFFIXES))}))(?:[\s,;]|$)", re.I)


def with_listed_splits(
    pairs: list[Pair], files: list[Path], diagnostics: Diagnostics
) -> list[Pair]:
    """`pairs` with the split that lists among `files` give them, if there are such lists."""
    folders = defaultdict(list)
    for path in files:
        if LIST_NAME.fullmatch(path.name.lower()):
            folders[path.parent].append(path)
    # VOC has lists for its other tasks beside these.
    chosen = [f for f in folders if f.name.lower() == "segmentation"] or list(folders)
    if len(chosen) > 1:
        diagnostics.report("No published split is used, as there are several sets of lists", chosen)
    if len(chosen) != 1:
        return pairs

    by_stem = defaultdict(list)
    for pair in pairs:
        by_stem[portable(pair.image.stem).strip().casefold()].append(pair)
    splits: dict[str, set[str]] = defaultdict(set)
    unknown = []
    for path in folders[chosen[0]]:
        split = path.stem.lower().removesuffix("_list")
        for line in filter(None, map(str.strip, read_text(path).splitlines())):
            named = _named_by(line, by_stem)
            for pair in named:
                splits[pair.name].add(SPLIT_KEYWORDS.get(split, ""))
            if not named:
                unknown.append(f"{line} in {path.name}")
    diagnostics.report(f"Listed in {chosen[0]} but not among the pairs", unknown)
    if splits:
        diagnostics.notes.append(f"The split is listed in {chosen[0]}.")
    twice = [
        f"{name}: {excerpt(sorted(s - {''}))}" for name, s in splits.items() if len(s - {""}) > 1
    ]
    diagnostics.report("Listed in more than one split; correct that or use --resplit", twice)
    # A name in trainval alone trains. One that is listed twice keeps the side that does not.
    order = ("test", "val", "train")
    listed = {
        name: next((s for s in order if s in found), "train") for name, found in splits.items()
    }
    return [replace(pair, split=listed.get(pair.name, "")) for pair in pairs]


def _named_by(line: str, by_stem: dict[str, list[Pair]]) -> list[Pair]:
    """A line is a stem, or a photo's path that its mask's may follow."""
    text = portable(line).replace("\\", "/").casefold()
    match = _FIRST_PATH.match(text)
    path = PurePosixPath(match[1] if match else text)
    named = by_stem.get((path.stem if match else path.name).strip(), [])
    if len(named) > 1:
        named = [pair for pair in named if pair.image.parent.name.casefold() == path.parent.name]
    return named
