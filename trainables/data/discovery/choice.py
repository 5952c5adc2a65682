"""Choosing each photo's mask where there are several."""

import shlex
from collections import defaultdict
from pathlib import Path

from spaces.data_options import DataOptions
from spaces.errors import UserError
from spaces.names import spelling
from trainables.data.discovery.folders import Kinds
from trainables.data.discovery.keywords import mask_rank
from trainables.data.pairs import Diagnostics, excerpt


def kinds_named(kinds: Kinds, wanted: str) -> list[str]:
    exact = [kind for kind in kinds if spelling(wanted) == spelling(kind)]
    return exact or [kind for kind in kinds if spelling(wanted) in spelling(kind)]


def choose_masks(
    kinds: Kinds, wanted: str | None, options: DataOptions, diagnostics: Diagnostics
) -> tuple[dict[Path, list[Path]], set[Path]]:
    """The files of each photo's mask, and the masks passed over.

    A kind that loses for one photo is passed over for all, so that a split with no true masks does
    not fall back on its field-of-view masks.
    """
    names = list(kinds) if wanted is None else kinds_named(kinds, wanted)
    if not names:
        raise UserError(
            f"--mask-name {wanted} fits none of the masks: {excerpt(map(repr, kinds))}."
        )
    chosen: dict[Path, list[Path]] = defaultdict(list)
    owner: dict[Path, str] = {}
    used = []
    for kind in sorted(names, key=lambda kind: (mask_rank(kind), kind)):
        rivals = {owner[photo] for photo, _ in kinds[kind] if photo in owner}
        tied = sorted(rival for rival in rivals if mask_rank(rival) == mask_rank(kind))
        joinable = kinds[kind][0][1].suffix.lower() not in (".json", ".txt", ".mat")
        if tied and not (joinable and options.extra_masks == "join"):
            raise UserError(
                f"The photos have more than one set of masks: {excerpt(map(repr, [*tied, kind]))}. "
                f"Choose one, as in --mask-name {shlex.quote(tied[0])}"
                + (
                    ", or if each is a part of the truth, give --extra-masks join."
                    if joinable
                    else "."
                )
            )
        if tied or not rivals:
            used.append(kind)
            for photo, mask in kinds[kind]:
                chosen[photo].append(mask)
                owner.setdefault(photo, kind)
    others = [kind for kind in kinds if kind not in used]
    if others:
        diagnostics.notes.append(
            f"Using the masks named {excerpt(map(repr, used))}, not {excerpt(map(repr, others))}. "
            "--mask-name chooses others."
        )
    elif len(used) > 1:
        diagnostics.notes.append(f"Using the masks named {excerpt(map(repr, used))} together.")
    passed_over = {mask for kind in others for _, mask in kinds[kind]}
    return chosen, passed_over | _settle_extras(chosen, options, diagnostics)


def _settle_extras(
    chosen: dict[Path, list[Path]], options: DataOptions, diagnostics: Diagnostics
) -> set[Path]:
    """Further files may be parts of one mask, other classes or other annotators' masks."""
    several = {photo: masks for photo, masks in chosen.items() if len(masks) > 1}
    if options.extra_masks == "join":
        if several:
            diagnostics.notes.append(f"The masks of {len(several):,} photos are joined from parts.")
        return set()
    if options.extra_masks == "skip":
        summary = "Photos of whose mask files only the first is used"
    else:
        summary = (
            "Photos with more than one mask file. If these are parts of one mask, run `"
            f"{shlex.join([*options.check_command(), '--extra-masks', 'join'])}`; --extra-masks "
            "skip uses the first alone"
        )
    cases = (f"{photo}: {excerpt(mask.name for mask in masks)}" for photo, masks in several.items())
    diagnostics.report(summary, cases, fatal=options.extra_masks is None)
    chosen.update((photo, masks[:1]) for photo, masks in several.items())
    return {mask for masks in several.values() for mask in masks[1:]}
