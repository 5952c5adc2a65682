"""Which folder names give a role or a split, and which only happen to contain such a word.

`load test`, `VIS` and `lab` may be sites. The folders around a name tell.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

from trainables.data.discovery.keywords import keywords, own_words, role, split_in

Parts = tuple[str, ...]

_PLAIN_ROLES = {"image", "img", "mask", "label", "annotation", "gt", "manual", "truth"}
_NNUNET = re.compile(r"(?:images|labels)(Tr|Ts)")


def roles_of_names(folders: Mapping[Parts, list[Path]]) -> dict[str, str]:
    """`photo`, `mask`, `preview` or nothing, for each name in the paths of these folders."""
    children: dict[Parts, set[str]] = defaultdict(set)
    for parts in folders:
        for depth, name in enumerate(parts):
            children[parts[:depth]].add(name)
    roles = {name: role(name) for names in children.values() for name in names}
    mask_tops = {parts[0] for parts in folders if any(roles[name] == "mask" for name in parts)}
    sites, sides = set(), defaultdict(set)
    for parent, names in children.items():
        inside = {roles[name] for name in names}
        outside = next(filter(None, (roles[name] for name in reversed(parent))), "")
        for name in names:
            sides[name].add(outside)
        if parent and {"photo", "mask"} <= inside:  # It has photos and masks of its own.
            sites.add(parent[-1])
        elif outside == "photo" and parent not in folders and mask_tops - {parent[0]}:
            # These divide the photos, unless they repeat them as overlays do.
            stems = [path.stem for name in names for path in folders.get((*parent, name), ())]
            sites |= names if len(set(stems)) == len(stems) else set()
    sites |= {name for name, found in sides.items() if {"photo", "mask"} <= found}
    return roles | {name: "" for name in sites if not is_plain_role(name)}


def is_plain_role(name: str) -> bool:
    """Whether no site would be called this."""
    return not _PLAIN_ROLES.isdisjoint(keywords(name)) and not own_words(name)


def splits_of_names(names: Collection[str]) -> dict[str, str]:
    """A name with words or numbers of its own needs a counterpart, as val2017 has in train2017."""
    said = {name: split_in(name) for name in names}
    counterparts: dict[Parts, set[str]] = defaultdict(set)
    for name, split in said.items():
        counterparts[own_words(name)] |= {split} - {""}

    def split_of(name: str) -> str:
        if match := _NNUNET.fullmatch(name):
            return "train" if match[1] == "Tr" else "test"
        own = own_words(name)
        plain = not own and not any(map(str.isdigit, keywords(name)))
        others = counterparts[own] | (counterparts[()] & {"train"})
        return said[name] if plain or others - {said[name]} else ""

    return {name: split_of(name) for name in names}
