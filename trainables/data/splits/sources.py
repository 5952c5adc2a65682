"""The source that the names of tiles, frames and shots share: a slab, a video, a tube."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from trainables.data.pairs import Pair

FEWEST_GROUPS = 5  # So that validation and test can each have their fifth.
_LARGEST_SHARE = 0.5
_MOST_NUMBERS = 8
# A hash counts as one number, or its first digits would look like a source.
_NUMBER = re.compile(r"(?<![0-9a-z])(?=\d*[a-f])[0-9a-f]{12,}(?![0-9a-z])|[0-9]{1,30}")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_ROBOFLOW = re.compile(r"(_jpe?g|_png)?\.rf\.[0-9a-z]{16,}$")
_POSITION = re.compile(
    r"(?<![a-z])((tile|patch|crop)s?[-_ ]?\d+([-_]\d+(?!\d*[a-z]))?"
    r"|(frame|slice|shot|aug|row|col)[-_ ]?\d+|[xy][-_=]?\d+[-_ ,]*[xy][-_=]?\d+|r\d+[-_ ]?c\d+)"
)
_TWO_NUMBERS = re.compile(r"^(\D*)(\d{1,6})[-_x,](\d{1,6})(?!\d)")
_LEAST_STRIDE = 32


def leaves_enough(groups: Sequence[str]) -> bool:
    """Whether photos in these groups can still be split. One with no group stands alone."""
    sizes = Counter(filter(None, groups))
    count = len(sizes) + len(groups) - sizes.total()
    largest = max(sizes.values(), default=1)
    return count >= min(FEWEST_GROUPS, len(groups)) and largest <= _LARGEST_SHARE * len(groups)


def shared_sources(pairs: Sequence[Pair], pool: Sequence[int]) -> tuple[list[str], bool]:
    """Each pair's source, or nothing, such that enough remain among the places in `pool`.

    Names run from the general to the particular, so the source is the shortest start of a name
    that leaves enough groups, once any position in it is taken out. Also returns whether there
    was a source that left too few.
    """
    names = [_name(pair) for pair in pairs]
    too_few = False
    for keys in _candidates(names):
        members = defaultdict(set)
        for key, name in zip(keys, names, strict=True):
            members[key].add(name)
        groups = [key if len(members[key]) > 1 else "" for key in keys]
        if any(groups) and leaves_enough([groups[place] for place in pool]):
            return groups, False
        too_few |= any(groups) and len(members) > 1
    return [""] * len(pairs), too_few


def _name(pair: Pair) -> str:
    stem = pair.name.rpartition("/")[2].rpartition(".")[0]
    name = f"{pair.folder}/{stem}".lstrip("/").casefold()
    return _UUID.sub(lambda match: match[0].replace("-", ""), _ROBOFLOW.sub("", name))


def _candidates(names: list[str]) -> Iterator[list[str]]:
    placed = _without_coordinates([_POSITION.sub("", name) for name in names])
    if placed != names:
        yield from _starts(placed)
        yield [name.strip("-_ ./") for name in placed]
    yield from _starts(names)


def _starts(names: list[str]) -> Iterator[list[str]]:
    """The names up to their first number, up to their second, and so on."""
    spans = [[match.span() for match in _NUMBER.finditer(name)] for name in names]
    families = {
        name[: found[0][0]] if found else name for name, found in zip(names, spans, strict=True)
    }
    for count in range(1, min(max(map(len, spans)), _MOST_NUMBERS) + 1):
        keys = [
            name[: found[count - 1][1]] if len(found) >= count else name
            for name, found in zip(names, spans, strict=True)
        ]
        # Starts that differ only in their words, as Ginkgo_1 and Platanus_1, are species.
        if len(set(keys)) > len(families):
            yield [key.strip("-_ ./") for key in keys]


def _without_coordinates(names: list[str]) -> list[str]:
    """Names whose first two numbers are a tile's place lose them: `_256_512_slab3`."""
    found = list(filter(None, map(_TWO_NUMBERS.match, names)))
    if len(found) < 0.9 * len(names):
        return names
    # What follows may show that two counts from 1 are no source and shot, but row and column.
    first = int(all(re.search(r"[a-z]", match.string[match.end() :]) for match in found))
    for axis in (2, 3):
        numbers = [int(match[axis]) for match in found]
        counted = min(numbers) <= first and all(str(int(m[axis])) == m[axis] for m in found)
        if len(set(numbers)) < 2 or not (counted or _has_stride(numbers)):
            return names
    return [_TWO_NUMBERS.sub(r"\1", name) for name in names]


def _has_stride(numbers: list[int]) -> bool:
    """Whether most lie on a grid. The last tile of a row may not, being moved to fit."""
    distinct = sorted(set(numbers))
    gaps = Counter(b - a for a, b in pairwise(distinct))
    stride = gaps.most_common(1)[0][0]
    return stride >= _LEAST_STRIDE and sum(n % stride <= 1 for n in numbers) >= 0.6 * len(numbers)
