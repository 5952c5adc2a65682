"""The groups that stay on one side of a split: the user's, shared sources and near-duplicates."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from spaces.data_options import DataOptions
from trainables.data.pairs import SPLITS, Diagnostics, Pair, excerpt
from trainables.data.splits.duplicates import ALIKE, SAME, Match, chains
from trainables.data.splits.sources import leaves_enough, shared_sources
from trainables.data.splits.strata import labels_by_flag, labels_by_rule

# Roboflow exports each augmented copy of a photo as NAME.rf.HASH.
_AUGMENTED = r"^(.+)\.rf\.[0-9A-Za-z]{16,}"


def with_groups(
    pairs: list[Pair], matches: Sequence[Match], options: DataOptions, diagnostics: Diagnostics
) -> list[Pair]:
    """`matches` are between places in `pairs`."""
    pool = [place for place, pair in enumerate(pairs) if pair.split in ("", "train")]
    if options.group_by is not None:
        groups = labels_by_flag(pairs, "--group-by", options.group_by, diagnostics)
    elif not any(groups := [pair.group for pair in pairs]):
        groups = _by_name(pairs, pool, diagnostics)
    if (options.group_by or "").lower() != "none":
        groups = _with_near_duplicates(pairs, groups, pool, matches, diagnostics)
    return [
        pair if group == pair.group else replace(pair, group=group)
        for pair, group in zip(pairs, groups, strict=True)
    ]


def _by_name(pairs: list[Pair], pool: list[int], diagnostics: Diagnostics) -> list[str]:
    sources, too_few = shared_sources(pairs, pool)
    is_published = {"val", "test"} <= {pair.split for pair in pairs}
    if sizes := Counter(filter(None, sources)):
        examples = excerpt((f"'{name}' ({size:,})" for name, size in sizes.most_common()), 3)
        diagnostics.notes.append(
            f"{sizes.total():,} photos are grouped by the source that their names share: "
            f"{examples}. --group-by none turns this off."
        )
    elif too_few and not is_published:
        diagnostics.notes.append(
            "The photos' names share sources, but too few to keep each on one side, so the scores "
            "may be too good for new ones. --group-by keeps them apart all the same."
        )
    copies = labels_by_rule(pairs, "--group-by", _AUGMENTED)
    counts = Counter(copy for copy, source in zip(copies, sources, strict=True) if not source)
    if not any(copy and count > 1 for copy, count in counts.items()):
        return sources
    diagnostics.notes.append(
        "Names that are equal up to '.rf.' are copies of one photo, and a group."
    )
    return [source or copy for source, copy in zip(sources, copies, strict=True)]


def _with_near_duplicates(
    pairs: list[Pair],
    groups: list[str],
    pool: list[int],
    matches: Sequence[Match],
    diagnostics: Diagnostics,
) -> list[str]:
    """From a fixed camera most photos are alike. Then only copies are joined, and not too many."""
    first: dict[str, int] = {}
    bonds = [(first.setdefault(name, place), place) for place, name in enumerate(groups) if name]
    for least in (ALIKE, SAME):
        links = [
            (a, b)
            for a, b, score in matches
            if least < score <= 1
            and pairs[a].split == pairs[b].split
            and not (groups[a] and groups[a] == groups[b])
        ]
        if not links:
            return groups
        joined = list(groups)
        for chain in chains(len(pairs), bonds + links):
            if least == ALIKE or 2 * len(chain) <= len(pool):
                for place in chain:
                    joined[place] = groups[chain[0]] or pairs[chain[0]].name
        held = [joined[place] or str(place) for place in pool]
        if leaves_enough(held) or (least == SAME and len(set(held)) >= len(SPLITS)):
            kept = [(a, b) for a, b in links if joined[a] and joined[a] == joined[b]]
            if examples := excerpt((f"{pairs[a].name} with {pairs[b].name}" for a, b in kept), 3):
                diagnostics.notes.append(f"Near-duplicate photos stay together: {examples}.")
            return joined
    return groups
