"""Telling files of different kinds apart within one folder, by their names."""

import re
from collections import Counter, defaultdict
from pathlib import Path

from trainables.data.discovery.keywords import (
    MASK_RANKS,
    PREVIEW_WORDS,
    keywords,
    role,
    subject_keywords,
)
from trainables.data.photos.files import JPEG_SUFFIXES, PHONE_SUFFIXES

_FEWEST_TAILS = 5


def masks_among(files: list[Path]) -> tuple[list[Path], dict[str, list[Path]]]:
    """The photos of a folder, and its masks under the part of the name that marks them."""
    previews = previews_among(files)
    files = [path for path in files if path not in previews]
    for marks in (_by_word, _by_added_tail, _by_format):
        marked = marks(files)
        if 0 < len(marked) < len(files):
            kinds = defaultdict(list)
            for path, mark in marked.items():
                kinds[mark].append(path)
            return [path for path in files if path not in marked], kinds
    return files, {}


def previews_among(files: list[Path]) -> set[Path]:
    """As in label_viz.png: another file's name with a word such as `overlay` in it."""
    shown = {path for path in files if role(path.stem) == "preview"}
    if not shown:
        return shown

    def subject(path: Path) -> tuple[str, ...]:
        return tuple(word for word in subject_keywords(path.stem) if word not in PREVIEW_WORDS)

    subjects = {subject(path) for path in files if path not in shown}
    # VIS_1.jpg with VIS_1_mask.png is a pair, whatever else is numbered 1.
    masked = {subject_keywords(p.stem) for p in shown if MASK_RANKS.keys() & keywords(p.stem)}
    photos = {subject_keywords(p.stem) for p in shown if not MASK_RANKS.keys() & keywords(p.stem)}
    own = {words for words in masked & photos if words[0] in PREVIEW_WORDS}
    return {p for p in shown if subject(p) in subjects and subject_keywords(p.stem) not in own}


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
    if 3 * len(marked) >= len(files) - len(marked):
        return marked
    # Few photos have a mask, or else a few photos have such a word in their names.
    photos = {subject_keywords(path.stem) for path in files if path not in marked}
    return (
        marked if 2 * sum(subject_keywords(p.stem) in photos for p in marked) > len(marked) else {}
    )


def _by_added_tail(files: list[Path]) -> dict[Path, str]:
    """As in a.jpg with a_1stHO.png: another file's name with the same word added, many times."""
    stems = {path.stem.casefold() for path in files}
    parts = {path: _head_and_tail(path.stem) for path in files}
    counts = Counter(tail for head, tail in parts.values() if tail and head in stems)
    tails = {tail for tail, count in counts.items() if 5 * count >= len(files)}
    tails = tails or {
        tail for tail, count in counts.items() if count >= _FEWEST_TAILS and len(counts) == 1
    }
    return {path: tail for path, (_, tail) in parts.items() if tail in tails}


def _by_format(files: list[Path]) -> dict[Path, str]:
    """As in a.jpg with a.png."""
    lossy = JPEG_SUFFIXES | PHONE_SUFFIXES
    jpegs = {path.stem for path in files if path.suffix.lower() in lossy}
    others = [path for path in files if path.suffix.lower() not in lossy]
    if 2 * sum(path.stem in jpegs for path in others) <= len(others):
        return {}
    return {path: path.suffix.lower() for path in others}


def _head_and_tail(stem: str) -> tuple[str, str]:
    """`a_b_mask` as `a_b` and `mask`. A number is no tail."""
    match = re.fullmatch(r"(.*[^-_. ])[-_. ]+([^-_. ]+)", stem.casefold().strip())
    return (match[1], match[2]) if match and re.search(r"[^\W\d]", match[2]) else (stem, "")
