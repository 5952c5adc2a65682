"""Telling files of different kinds apart within one folder, by their names."""

import re
from collections import Counter, defaultdict
from pathlib import Path

from trainables.data.discovery.keywords import MASK_RANKS, keywords, role
from trainables.data.photos.files import JPEG_SUFFIXES


def masks_among(files: list[Path]) -> tuple[list[Path], dict[str, list[Path]]]:
    """The photos of a folder, and its masks under the part of the name that marks them."""
    files = [path for path in files if role(path.stem) != "preview"] or files
    for marks in (_by_word, _by_added_tail, _by_format):
        marked = marks(files)
        if 0 < len(marked) < len(files):
            kinds = defaultdict(list)
            for path, mark in marked.items():
                kinds[mark].append(path)
            return [path for path in files if path not in marked], kinds
    return files, {}


def by_tail(files: list[Path]) -> dict[str, list[Path]]:
    """Masks under the last word of their names, where that word is one of a few."""
    kinds = defaultdict(list)
    for path in files:
        kinds[_head_and_tail(path.stem)[1]].append(path)
    return kinds if len(kinds) <= 5 and "" not in kinds else {}


def _by_word(files: list[Path]) -> dict[Path, str]:
    """As in a_mask.png, gt_a.png and a_manual1.gif. A word in every name marks nothing."""
    found = {path: keywords(path.stem) for path in files}
    everywhere = set.intersection(*map(set, found.values()))
    marked = {}
    for path, said in found.items():
        marks = [word for word in said if word in MASK_RANKS and word not in everywhere]
        if marks:
            tail = _head_and_tail(path.stem)[1]
            numbered = marks[-1] == "manual" and marks[-1] in tail  # Which annotator it was.
            marked[path] = tail if numbered else " ".join(marks)
    return marked if 3 * len(marked) >= len(files) - len(marked) else {}


def _by_added_tail(files: list[Path]) -> dict[Path, str]:
    """As in a.jpg with a_1stHO.png: another file's name with the same word added, many times."""
    stems = {path.stem.casefold() for path in files}
    parts = {path: _head_and_tail(path.stem) for path in files}
    counts = Counter(tail for head, tail in parts.values() if tail and head in stems)
    tails = {tail for tail, count in counts.items() if 5 * count >= len(files)}
    return {path: tail for path, (_, tail) in parts.items() if tail in tails}


def _by_format(files: list[Path]) -> dict[Path, str]:
    """As in a.jpg with a.png."""
    jpegs = {path.stem for path in files if path.suffix.lower() in JPEG_SUFFIXES}
    others = [path for path in files if path.suffix.lower() not in JPEG_SUFFIXES]
    if 2 * sum(path.stem in jpegs for path in others) <= len(others):
        return {}
    return {path: path.suffix.lower() for path in others}


def _head_and_tail(stem: str) -> tuple[str, str]:
    """`a_b_mask` as `a_b` and `mask`. A number is no tail."""
    match = re.fullmatch(r"(.*[^-_. ])[-_. ]+([^-_. ]+)", stem.casefold().strip())
    return (match[1], match[2]) if match and re.search(r"[^\W\d]", match[2]) else (stem, "")
