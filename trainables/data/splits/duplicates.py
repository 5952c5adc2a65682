"""Reporting photos and groups that could leak from one split into another."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from trainables.data.pairs import Diagnostics, Pair, excerpt
from trainables.data.samples import Sample
from trainables.data.scan import THUMBNAIL

_ALIKE = 0.9  # The correlation of two thumbnails' gradients.
_TABLES, _BITS, _NEIGHBOURS = 24, 16, 2
_CHUNK = 2048


def report_leaks(samples: Sequence[Sample], diagnostics: Diagnostics) -> None:
    pairs = [sample.pair for sample in samples]
    copies = _sharing(pairs, lambda pair: pair.identity)
    diagnostics.report(
        "Identical photos on different sides of the published split, which flatters the scores "
        "(--resplit keeps them together)",
        (excerpt(map(_placed, same)) for same in copies if _straddles(same)),
    )
    if together := [same for same in copies if not _straddles(same)]:
        diagnostics.notes.append(
            f"{len(together):,} photos occur more than once, each within one split: "
            f"{excerpt((' = '.join(pair.name for pair in same[:3]) for same in together), 3)}."
        )
    diagnostics.report(
        "Groups on different sides of the published split (--resplit keeps them together)",
        (same[0].group for same in _sharing(pairs, lambda pair: pair.group) if _straddles(same)),
    )
    distinct = list({sample.pair.identity: sample for sample in samples}.values())
    alike = [
        (distinct[a].pair, distinct[b].pair)
        for a, b in near_duplicates([sample.photo_facts.thumbnail for sample in distinct])
    ]
    diagnostics.report(
        "Near-duplicate photos; in different splits they flatter the scores, and --group-by keeps "
        "them together",
        (
            f"{_placed(a)} and {_placed(b)}"
            for a, b in sorted(alike, key=lambda both: not _straddles(both))
            if not (a.group and a.group == b.group)
        ),
    )


def near_duplicates(thumbnails: Sequence[bytes]) -> list[tuple[int, int]]:
    """Thumbnails that look alike, each with its best earlier match.

    Sorting by random hyperplane hashes brings likely matches next to each other (Charikar, 2002),
    so the work grows with the number of photos and not with its square.
    """
    grey = np.frombuffer(b"".join(thumbnails), np.uint8).reshape(-1, THUMBNAIL, THUMBNAIL)
    count, half = len(grey), THUMBNAIL // 2
    small = grey.reshape(count, half, 2, half, 2).mean(axis=(2, 4), dtype=np.float32)
    coarse, frame = _gradients(small, _shared_frame(small)), _shared_frame(grey)
    planes = np.random.default_rng(0).standard_normal(
        (coarse.shape[1], _TABLES * _BITS), np.float32
    )
    signs = (coarse @ planes > 0).reshape(count, _TABLES, _BITS)
    found = []
    for keys in np.packbits(signs, axis=2).view(">u2")[..., 0].T:
        order = np.argsort(keys, kind="stable")
        for step in range(1, _NEIGHBOURS + 1):
            first, second = order[:-step], order[step:]
            found.append((first * count + second)[keys[first] == keys[second]])
    candidates = np.unique(np.concatenate(found))
    best: dict[int, tuple[float, int]] = {}
    for start in range(0, len(candidates), _CHUNK):
        first, second = np.divmod(candidates[start : start + _CHUNK], count)
        likely = (coarse[first] * coarse[second]).sum(axis=1) > _ALIKE
        first, second = first[likely], second[likely]
        scores = (_gradients(grey[first], frame) * _gradients(grey[second], frame)).sum(axis=1)
        for a, b, score in zip(first.tolist(), second.tolist(), scores.tolist(), strict=True):
            if score > best.get(b, (_ALIKE, 0))[0]:
                best[b] = score, a
    return sorted((a, b) for b, (_, a) in best.items())


def _shared_frame(grey: np.ndarray) -> np.ndarray | None:
    """The edges that nearly all photos have, such as the circle of a fundus camera."""
    mean = _gradients(grey[:: 1 + len(grey) // _CHUNK], None).mean(axis=0)
    length = np.linalg.norm(mean)
    return mean / length if length > 0.8 else None


def _gradients(grey: np.ndarray, frame: np.ndarray | None) -> np.ndarray:
    """Unit vectors that ignore exposure, and the even shading that unrelated photos share."""
    parts = [np.diff(grey.astype(np.float32), axis=axis) for axis in (1, 2)]
    parts = [part - part.mean(axis=(1, 2), keepdims=True) for part in parts]
    side = grey.shape[1]
    vectors = np.hstack([part.reshape(len(grey), side * (side - 1)) for part in parts])
    if frame is not None:
        vectors -= np.outer(vectors @ frame, frame)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-6)


def _sharing(pairs: Sequence[Pair], key: Callable[[Pair], str]) -> list[list[Pair]]:
    sets = defaultdict(list)
    for pair in pairs:
        sets[key(pair)].append(pair)
    return [same for name, same in sets.items() if name and len(same) > 1]


def _straddles(pairs: Sequence[Pair]) -> bool:
    return len({pair.split for pair in pairs}) > 1


def _placed(pair: Pair) -> str:
    return f"{pair.name} ({pair.split})" if pair.split else pair.name
