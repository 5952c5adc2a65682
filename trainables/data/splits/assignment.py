"""Dividing pairs into train, validation and test, and into folds."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from spaces.data_options import DataOptions
from spaces.errors import UserError
from trainables.data.cache.store import digest_of
from trainables.data.pairs import SPLITS, Diagnostics, Pair
from trainables.data.splits.duplicates import chains

_ATTEMPTS = 20


def keep_published(pairs: list[Pair], options: DataOptions, diagnostics: Diagnostics) -> list[Pair]:
    """The pairs to use, each with its published split, or all with none."""
    published = {pair.split for pair in pairs} - {""}
    if not published:
        return pairs
    loose = [pair for pair in pairs if not pair.split]
    if options.resplit or ("train" not in published and not loose):
        why = "--resplit is given" if options.resplit else "it has no training part"
        diagnostics.notes.append(f"The published split is not used, as {why}.")
        return [replace(pair, split="") for pair in pairs]
    if "train" not in published:
        diagnostics.notes.append(
            f"The {len(loose):,} pairs in no published split are for training."
        )
        return [replace(pair, split=pair.split or "train") for pair in pairs]
    diagnostics.report(
        "Left out, being in no part of the published split (--resplit uses them)",
        (pair.image for pair in loose),
    )
    return [pair for pair in pairs if pair.split]


def assign_splits(pairs: list[Pair], options: DataOptions, diagnostics: Diagnostics) -> list[Pair]:
    """Fill in the splits that are not published, from the training pairs if those are."""
    published = {pair.split for pair in pairs} - {"", "train"}
    names = [name for name in SPLITS if name not in published]
    pool = [place for place, pair in enumerate(pairs) if pair.split not in published]
    shares = [options.split[SPLITS.index(name)] for name in names]
    sides = _assign([pairs[place] for place in pool], shares, options.seed, "splits")
    assigned = {place: names[side] for place, side in zip(pool, sides, strict=True)}
    result = [replace(pair, split=assigned.get(i, pair.split)) for i, pair in enumerate(pairs)]

    counts = Counter(pair.split for pair in result)
    note = "Split: " + ", ".join(f"{counts[name]:,} {name}" for name in SPLITS)
    if len(names) == 1:
        note += ", as published"
    else:
        if any(pair.split for pair in pairs):
            note += f", as published but for {' and '.join(names[1:])}, carved out of train"
        note += f" (seed {options.seed})"
        if (strata := len({pairs[place].stratum for place in pool})) > 1:
            note += f", in {strata:,} strata"
        if groups := len({pairs[place].group for place in pool} - {""}):
            note += f", keeping each group on one side ({groups:,})"
    diagnostics.notes.append(f"{note}.")
    return result


def assign_folds(pairs: Sequence[Pair], k: int, seed: int) -> list[int | None]:
    """A fold from 0 to k - 1 for each training and validation pair, and None for a test pair."""
    folds = iter(
        _assign([pair for pair in pairs if pair.split != "test"], [1.0] * k, seed, "folds")
    )
    return [None if pair.split == "test" else next(folds) for pair in pairs]


def _units(pairs: Sequence[Pair]) -> list[list[int]]:
    """The sets that must stay together: chains of groups and identical photos."""
    first: dict[tuple[str, str], int] = {}
    links = [
        (place, first.setdefault(bond, place))
        for place, pair in enumerate(pairs)
        for bond in (("group", pair.group), ("photo", pair.identity))
        if bond[1]
    ]
    return chains(len(pairs), links, fewest=1)


def _assign(pairs: Sequence[Pair], weights: Sequence[float], seed: int, what: str) -> list[int]:
    """A side for each pair, in an order from hashes of names that no library update can move."""
    units = _units(pairs)
    if len(units) < len(weights):
        raise UserError(
            f"{len(pairs)} pairs, of which {len(units)} are independent (not in one group, nor the "
            f"same photo), are too few for {len(weights)} {what}. Add photos, or use finer groups "
            "or --group-by none."
        )
    shares = [weight / sum(weights) for weight in weights]
    best_error, best = math.inf, []
    # Single pairs always come out in proportion. Large groups may take a few shuffles.
    for attempt in range(_ATTEMPTS):
        sides = _assign_once(pairs, units, shares, (seed, what, attempt))
        counts = [sum(map(len, side)) for side in sides]
        error = max(abs(n - share * len(pairs)) for n, share in zip(counts, shares, strict=True))
        if error < best_error:
            best_error, best = error, sides
        if error < 1 or (error < 0.002 * len(pairs) and attempt > 2):
            break
    side_of = {place: side for side, held in enumerate(best) for unit in held for place in unit}
    return [side_of[place] for place in range(len(pairs))]


def _assign_once(
    pairs: Sequence[Pair], units: list[list[int]], shares: list[float], salt: object
) -> list[list[list[int]]]:
    """Stratum by stratum, each unit goes to the side that is furthest below its share."""
    strata = {name: digest_of(salt, name) for name in {pair.stratum for pair in pairs}}

    def order(unit: list[int]) -> tuple[str, bool, str]:
        pair = pairs[unit[0]]
        # Single pairs go last, to even out what the groups left.
        return strata[pair.stratum], len(unit) == 1, digest_of(salt, pair.name.rpartition(".")[0])

    sides: list[list[list[int]]] = [[] for _ in shares]
    owed = [0.0] * len(shares)
    for unit in sorted(units, key=order):
        owed = [debt + share * len(unit) for debt, share in zip(owed, shares, strict=True)]
        side = owed.index(max(owed))
        owed[side] -= len(unit)
        sides[side].append(unit)
    for held in sides:
        if not held:
            fullest = max(sides, key=len)
            held.append(fullest.pop(fullest.index(min(fullest, key=len))))
    return sides
