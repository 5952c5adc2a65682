"""Pairing two lists of files by their names."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from itertools import product
from pathlib import Path

from trainables.data.discovery.keywords import (
    MASK_RANKS,
    PHOTO_KEYWORDS,
    SPLIT_KEYWORDS,
    role,
    tokens,
)
from trainables.data.pairs import portable, shared_length
from trainables.data.photos.files import SUFFIXES

Paired = tuple[list[tuple[Path, Path]], list[Path], list[Path]]
Key = Callable[[Path], Hashable]

_LABELS = {*PHOTO_KEYWORDS, *MASK_RANKS, *(suffix[1:] for suffix in SUFFIXES)}
_MOST_CUTS = 6


def pair_files(left: Sequence[Path], right: Sequence[Path]) -> Paired:
    """The pairs, and what is left over on either side. A name that fits twice is not paired.

    Stems are compared as they are; then without case, punctuation and words such as `mask`; then
    without the prefix and suffix that a side's names share. Folders settle stems that recur.
    """
    pairs: list[tuple[Path, Path]] = []
    lefts, rights = sorted(left, key=_order), sorted(right, key=_order)

    def match(left_key: Key, right_key: Key) -> None:
        nonlocal lefts, rights
        for depth in range(4):
            if not (lefts and rights):
                return
            ours, our_repeats = _unique(lefts, left_key, depth)
            theirs, their_repeats = _unique(rights, right_key, depth)
            found = [(path, theirs[key]) for key, path in ours.items() if key in theirs]
            pairs.extend(found)
            done_left, done_right = {a for a, _ in found}, {b for _, b in found}
            lefts = [path for path in lefts if path not in done_left]
            rights = [path for path in rights if path not in done_right]
            if not (our_repeats or their_repeats):
                return

    match(_stem, _stem)
    match(_bare, _bare)
    if any("manual" in path.stem.lower() for path in rights):
        match(_unnumbered, _unnumbered)
    if lefts and rights:
        match(*_best_trims(left, right))
    return sorted(pairs, key=lambda pair: _order(pair[0])), lefts, rights


def pair_with_parts(photos: Sequence[Path], masks: Sequence[Path]) -> list[tuple[Path, Path]]:
    """The pairs, and then each mask left over whose name starts with a photo's: `a-crack-1`."""
    pairs, bare, strays = pair_files(photos, masks)
    if not strays:
        return pairs
    names: dict[str, list[Path]] = defaultdict(list)
    for photo in photos:
        names[_bare(photo)].append(photo)
    parts = defaultdict(list)
    for mask in (mask for mask in strays if role(mask.stem) != "preview"):
        words = _bare(mask).split()
        starts = (" ".join(words[:end]) for end in range(len(words), 0, -1))
        if len(owners := next(filter(None, map(names.get, starts)), [])) == 1:
            parts[owners[0]].append(mask)
    unpaired = set(bare)
    for photo, own in parts.items():
        # Alone, a_2.png may be the mask of a missing photo, while a.jpg has none.
        rest = _bare(own[0]).removeprefix(_bare(photo))
        if photo not in unpaired or len(own) > 1 or re.search(r"[^\d ]", rest):
            pairs += [(photo, mask) for mask in own]
    return pairs


def _unique(paths: list[Path], key: Key, depth: int) -> tuple[dict[Hashable, Path], bool]:
    """The paths that are alone under their key and `depth` folders, and whether any were not."""
    keys = [(key(path), _folders(path)[-depth:] if depth else ()) for path in paths]
    counts = Counter(keys)
    alone: dict[Hashable, Path] = {k: p for k, p in zip(keys, paths, strict=True) if counts[k] == 1}
    return alone, len(alone) < len(paths)


def _order(path: Path) -> tuple[str, ...]:
    """As paths compare, but several times faster."""
    return path.parts


def _folders(path: Path) -> tuple[str, ...]:
    return tuple(filter(None, map(_without_labels, path.parts[:-1])))


def _stem(path: Path) -> str:
    return portable(path.stem)


def _bare(path: Path) -> str:
    return _without_labels(path.stem)


def _unnumbered(path: Path) -> str:
    """As in DRIVE's 21_training and 21_manual1: without the split and the annotator's number."""
    name = re.sub(r"(?i)(?<=\d[-_]manual)\d$", "", path.stem)
    return " ".join(word for word in _without_labels(name).split() if word not in SPLIT_KEYWORDS)


def _without_labels(name: str) -> str:
    return " ".join(token for token in tokens(name) if token.removesuffix("s") not in _LABELS)


def _best_trims(left: Sequence[Path], right: Sequence[Path]) -> tuple[Key, Key]:
    """The trim of each side that pairs the most files, and among those removes the least.

    All that a side shares can be too much: three predictions may share `tree_1`.
    """
    trials = product(_trims(left), _trims(right))
    (ours, _, _), (theirs, _, _) = max(
        trials, key=lambda both: (len(both[0][1] & both[1][1]), -both[0][2] - both[1][2])
    )
    return ours, theirs


def _trims(paths: Sequence[Path]) -> list[tuple[Key, set[str], int]]:
    """Each way to trim a side: the key function, the keys, and how much it takes off."""
    names = {path: " ".join(tokens(path.stem)) for path in paths}
    prefixes = _shared_starts(list(names.values()))
    suffixes = [start[::-1] for start in _shared_starts([name[::-1] for name in names.values()])]
    trims: list[tuple[Key, set[str], int]] = []
    for prefix, suffix in product(prefixes, suffixes):

        def key(path: Path, prefix: str = prefix, suffix: str = suffix) -> str:
            return names[path].removeprefix(prefix).removesuffix(suffix).strip()

        trims.append((key, set(map(key, names)) - {""}, len(prefix + suffix)))
    return trims


def _shared_starts(names: list[str]) -> list[str]:
    """The starts that all names but a few strays share, cut between words and never in a number."""
    names = sorted(names)
    strays = max(1, len(names) // 10) if len(names) > 3 else 0
    starts = {""}
    for spare in {0, strays}:
        spans = zip(names[: spare + 1], names[len(names) - spare - 1 :], strict=True)
        shared = max((span[0][: shared_length(span)] for span in spans), key=len)
        starts |= {shared[: gap.end()] for gap in list(re.finditer(" ", shared))[:_MOST_CUTS]}
        starts.add(shared.rstrip("0123456789") if len(names) > 1 else "")
    return sorted(starts)
