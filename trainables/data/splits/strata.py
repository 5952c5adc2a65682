"""Giving each pair its stratum, and the rules by which options name strata and groups."""

import re
from dataclasses import replace

from spaces.data_options import DataOptions
from spaces.errors import UserError
from spaces.names import spelling
from trainables.data.discovery.manifest import label
from trainables.data.pairs import SPLITS, Diagnostics, Pair, excerpt

_BEFORE_NUMBER = r"^([^\d/]{3,}?)[-_ (]*\d"


def with_strata(pairs: list[Pair], options: DataOptions, diagnostics: Diagnostics) -> list[Pair]:
    return [
        pair if stratum == pair.stratum else replace(pair, stratum=stratum)
        for pair, stratum in zip(pairs, _strata(pairs, options, diagnostics), strict=True)
    ]


def _strata(pairs: list[Pair], options: DataOptions, diagnostics: Diagnostics) -> list[str]:
    if options.stratify_by is not None:
        return labels_by_flag(pairs, "--stratify-by", options.stratify_by, diagnostics)
    if any(pair.stratum for pair in pairs):
        return [pair.stratum for pair in pairs]
    if (preferred := options.prefer_stratify_by) is not None:
        if any(strata := labels_by_rule(pairs, "--stratify-by", preferred)):
            return strata
        diagnostics.notes.append(
            f"The preset stratifies by '{preferred}', which matches no photo's name here, so it "
            "does not apply."
        )
    # Folders, or else a few names that are numbered through, are species or sites.
    for what, strata, fewest_each in (
        ("folder", [pair.folder for pair in pairs], 2),
        ("the name before its number", labels_by_rule(pairs, "--stratify-by", _BEFORE_NUMBER), 10),
    ):
        if 1 < len(set(strata)) <= len(pairs) / fewest_each:
            if {pair.split for pair in pairs} != set(SPLITS):
                diagnostics.notes.append(
                    f"Stratifying by {what}: {excerpt(sorted(set(strata)), 3)}."
                )
            return strata
    return [""] * len(pairs)


def labels_by_flag(pairs: list[Pair], flag: str, rule: str, diagnostics: Diagnostics) -> list[str]:
    if rule.lower() == "none":
        return [""] * len(pairs)
    labels = labels_by_rule(pairs, flag, rule)
    if not any(labels):
        raise UserError(
            f"{flag} '{rule}' matches no photo's name, such as '{pairs[0].name}'. Give a regular "
            "expression, a manifest's column, or 'folder' for photos in several folders."
        )
    unmatched = [pair.name for pair, found in zip(pairs, labels, strict=True) if not found]
    outcome = "each a group of its own" if flag == "--group-by" else "a stratum of their own"
    diagnostics.report(f"Not matched by {flag} '{rule}', and so {outcome}", unmatched)
    return labels


def labels_by_rule(pairs: list[Pair], flag: str, rule: str) -> list[str]:
    if re.fullmatch(r"[\w -]+", rule) and spelling(rule) in pairs[0].columns:
        return [label(pair.columns[spelling(rule)]) for pair in pairs]
    if rule.lower() == "folder":
        return [pair.folder for pair in pairs]
    try:
        pattern = re.compile(rule)
    except re.error as error:
        raise UserError(f"{flag} '{rule}' is not a regular expression: {error}.") from None

    def matched(name: str) -> str:
        file = name.rpartition("/")[2]
        match = next(filter(None, map(pattern.search, (file.rpartition(".")[0], file, name))), None)
        return "/".join(filter(None, match.groups() or [match[0]])) if match else ""

    return [matched(pair.name) for pair in pairs]
