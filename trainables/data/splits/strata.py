"""Giving each pair its stratum and its group."""

import re
from dataclasses import replace
from pathlib import PurePosixPath

from spaces.data_options import DataOptions
from spaces.errors import UserError
from spaces.names import spelling
from trainables.data.discovery.manifest import label
from trainables.data.pairs import SPLITS, Diagnostics, Pair, excerpt

# Roboflow exports each augmented copy of a photo as NAME.rf.HASH.
_AUGMENTED = r"^(.+)\.rf\.[0-9A-Za-z]{16,}"
_BEFORE_NUMBER = r"^([^\d/]{3,}?)[-_ (]*\d"


def with_strata_and_groups(
    pairs: list[Pair], options: DataOptions, diagnostics: Diagnostics
) -> list[Pair]:
    strata, groups = _strata(pairs, options, diagnostics), _groups(pairs, options, diagnostics)
    return [
        replace(pair, stratum=stratum, group=group)
        for pair, stratum, group in zip(pairs, strata, groups, strict=True)
    ]


def _strata(pairs: list[Pair], options: DataOptions, diagnostics: Diagnostics) -> list[str]:
    if options.stratify_by is not None:
        return _by_flag(pairs, "--stratify-by", options.stratify_by, diagnostics)
    if any(pair.stratum for pair in pairs):
        return [pair.stratum for pair in pairs]
    if (preferred := options.prefer_stratify_by) is not None:
        if any(strata := _labels(pairs, "--stratify-by", preferred)):
            return strata
        diagnostics.notes.append(
            f"The preset stratifies by '{preferred}', which matches no photo's name here, so it "
            "does not apply."
        )
    # Folders, or else a few names that are numbered through, are species or sites.
    for what, strata, fewest_each in (
        ("folder", [pair.folder for pair in pairs], 2),
        ("the name before its number", _labels(pairs, "--stratify-by", _BEFORE_NUMBER), 10),
    ):
        if 1 < len(set(strata)) <= len(pairs) / fewest_each:
            if {pair.split for pair in pairs} != set(SPLITS):
                diagnostics.notes.append(
                    f"Stratifying by {what}: {excerpt(sorted(set(strata)), 3)}."
                )
            return strata
    return [""] * len(pairs)


def _groups(pairs: list[Pair], options: DataOptions, diagnostics: Diagnostics) -> list[str]:
    if options.group_by is not None:
        return _by_flag(pairs, "--group-by", options.group_by, diagnostics)
    if any(pair.group for pair in pairs):
        return [pair.group for pair in pairs]
    sources = _labels(pairs, "--group-by", _AUGMENTED)
    named = list(filter(None, sources))
    if len(set(named)) == len(named):
        return [""] * len(pairs)
    diagnostics.notes.append(
        "Names that are equal up to '.rf.' are copies of one photo, and a group."
    )
    return sources


def _by_flag(pairs: list[Pair], flag: str, rule: str, diagnostics: Diagnostics) -> list[str]:
    if rule.lower() == "none":
        return [""] * len(pairs)
    labels = _labels(pairs, flag, rule)
    if not any(labels):
        raise UserError(
            f"{flag} '{rule}' matches no photo's name, such as '{pairs[0].name}'. Give a regular "
            "expression, a manifest's column, or 'folder' for photos in several folders."
        )
    unmatched = [pair.name for pair, found in zip(pairs, labels, strict=True) if not found]
    outcome = "each a group of its own" if flag == "--group-by" else "a stratum of their own"
    diagnostics.report(f"Not matched by {flag} '{rule}', and so {outcome}", unmatched)
    return labels


def _labels(pairs: list[Pair], flag: str, rule: str) -> list[str]:
    if re.fullmatch(r"[\w -]+", rule) and spelling(rule) in pairs[0].columns:
        return [label(pair.columns[spelling(rule)]) for pair in pairs]
    if rule.lower() == "folder":
        return [pair.folder for pair in pairs]
    try:
        pattern = re.compile(rule)
    except re.error as error:
        raise UserError(f"{flag} '{rule}' is not a regular expression: {error}.") from None

    def matched(name: str) -> str:
        path = PurePosixPath(name)
        match = next(filter(None, map(pattern.search, (path.stem, path.name, name))), None)
        return "/".join(filter(None, match.groups() or [match[0]])) if match else ""

    return [matched(pair.name) for pair in pairs]
