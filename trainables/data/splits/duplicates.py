"""Finding photos that are the same or nearly so, and those that leak between splits."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from trainables.data.pairs import SPLITS, Diagnostics, Pair, excerpt
from trainables.data.samples import Sample
from trainables.data.scan import THUMBNAIL

Match = tuple[int, int, float]  # Two places, and the correlation of their thumbnails' gradients.

ALIKE, SAME = 0.9, 0.98  # As the next shot of a burst, and as a copy that was resized or saved.
_TABLES, _BITS, _NEIGHBOURS = 32, 16, 3
_CHUNK = 2048


def chains(count: int, links: Sequence[tuple[int, int]], fewest: int = 2) -> list[list[int]]:
    """The sets of places below `count` that `links` connect, in order."""
    from scipy.sparse import coo_array, csgraph  # Slow to import.

    ends = np.array(links, int).reshape(-1, 2).T
    graph = coo_array((np.ones(len(links)), tuple(ends)), shape=(count, count))
    sets = defaultdict(list)
    for place, label in enumerate(csgraph.connected_components(graph, False)[1].tolist()):
        sets[label].append(place)
    return [held for held in sets.values() if len(held) >= fewest]


def matches_among(samples: Sequence[Sample]) -> list[Match]:
    """Identical photos score above 1."""
    first: dict[str, int] = {}
    firsts = [first.setdefault(sample.pair.identity, at) for at, sample in enumerate(samples)]
    distinct = list(first.values())
    alike = near_duplicates([samples[place].photo_facts.thumbnail for place in distinct])
    return [(a, b, 2.0) for b, a in enumerate(firsts) if a != b] + [
        (distinct[a], distinct[b], min(score, 1)) for a, b, score in alike
    ]


def without_leaked_copies(
    samples: list[Sample], matches: list[Match], diagnostics: Diagnostics
) -> tuple[list[Sample], list[Match]]:
    """Of a photo in several parts of a published split, only the last part keeps its copy."""
    sides = [SPLITS.index(sample.pair.split or "train") for sample in samples]
    if not any(sides):
        return samples, matches
    # From a fixed camera most photos may look like copies. Then only identical ones are.
    for least in (SAME, 1):
        dropped: dict[int, int] = {}
        for chain in chains(len(samples), [(a, b) for a, b, score in matches if score > least]):
            kept = max(chain, key=sides.__getitem__)
            dropped |= {place: kept for place in chain if sides[place] < sides[kept]}
        if 2 * sum(not sides[place] for place in dropped) <= sides.count(0):
            break
    if dropped and sum(not sides[place] for place in dropped) == sides.count(0):
        diagnostics.fail(
            "Every training photo of the published split is also in its validation or test part. "
            "--resplit divides them anew."
        )
        return samples, matches
    diagnostics.report(
        "Left out, being copies of a photo in a later part of the published split, which stays "
        "whole",
        (f"{_placed(samples[a].pair)} = {_placed(samples[b].pair)}" for a, b in dropped.items()),
    )
    left = [sample for place, sample in enumerate(samples) if place not in dropped]
    return left, matches_among(left) if dropped else matches


def report_leaks(
    pairs: Sequence[Pair], matches: Sequence[Match], named_groups: bool, diagnostics: Diagnostics
) -> None:
    """`named_groups`: the groups are the user's, and no guess."""
    copies = _sharing(pairs, lambda pair: pair.identity)
    if together := [same for same in copies if not _straddles(same)]:
        diagnostics.notes.append(
            f"{len(together):,} photos occur more than once, each within one split: "
            f"{excerpt((' = '.join(pair.name for pair in same[:3]) for same in together), 3)}."
        )
    parted = [same[0].group for same in _sharing(pairs, lambda p: p.group) if _straddles(same)]
    summary = "Groups on different sides of the published split (--resplit keeps them together)"
    if named_groups:
        diagnostics.report(summary, parted)
    elif parted:
        diagnostics.notes.append(f"{summary}: {excerpt(map(repr, parted), 3)}.")
    apart = {b: a for a, b, score in matches if score <= 1 and pairs[a].split != pairs[b].split}
    diagnostics.report(
        "Near-duplicate photos in different splits, which flatters the scores",
        (f"{_placed(pairs[a])} and {_placed(pairs[b])}" for b, a in apart.items()),
    )


def near_duplicates(thumbnails: Sequence[bytes]) -> list[Match]:
    """Thumbnails that look alike.

    Sorting by random hyperplane hashes brings likely matches next to each other (Charikar, 2002),
    so the work grows with the number of photos and not with its square.
    """
    grey = np.frombuffer(b"".join(thumbnails), np.float32).reshape(-1, THUMBNAIL, THUMBNAIL)
    count, vectors = len(grey), _gradients(grey, _shared_frame(grey))
    planes = np.random.default_rng(0).standard_normal(
        (vectors.shape[1], _TABLES * _BITS), np.float32
    )
    signs = (vectors @ planes > 0).reshape(count, _TABLES, _BITS)
    found = []
    for keys in np.packbits(signs, axis=2).view(">u2")[..., 0].T:
        order = np.argsort(keys, kind="stable")
        for step in range(1, _NEIGHBOURS + 1):
            first, second = order[:-step], order[step:]
            found.append((first * count + second)[keys[first] == keys[second]])
    candidates = np.unique(np.concatenate(found))
    matches: list[Match] = []
    for start in range(0, len(candidates), _CHUNK):
        first, second = np.divmod(candidates[start : start + _CHUNK], count)
        scores = np.einsum("ij,ij->i", vectors[first], vectors[second])
        columns = (column[scores > ALIKE].tolist() for column in (first, second, scores))
        matches += zip(*columns, strict=True)
    return matches


def _shared_frame(grey: np.ndarray) -> np.ndarray | None:
    """The edges that nearly all photos have, such as the circle of a fundus camera."""
    mean = _gradients(grey[:: 1 + len(grey) // _CHUNK], None).mean(axis=0)
    length = np.linalg.norm(mean)
    return mean / length if length > 0.8 else None


def _gradients(grey: np.ndarray, frame: np.ndarray | None) -> np.ndarray:
    """Unit vectors that ignore exposure, and the even shading that unrelated photos share."""
    parts = [np.diff(grey, axis=axis) for axis in (1, 2)]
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
