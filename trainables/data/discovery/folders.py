"""Folders of photos and of masks, and which belongs with which."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from trainables.data.discovery.folder_names import roles_of_names, splits_of_names
from trainables.data.discovery.keywords import (
    SPLIT_KEYWORDS,
    keywords,
    subject_keywords,
)
from trainables.data.discovery.mixed_folders import by_tail
from trainables.data.discovery.pairing import pair_files, pair_with_parts
from trainables.data.pairs import portable, shared_length

Kinds = dict[str, list[tuple[Path, Path]]]  # Pairs, under the name of their kind of mask.


@dataclass(frozen=True)
class Folder:
    parts: tuple[str, ...]  # Its path below the folder that all the files share.
    roles: tuple[str, ...]  # What each part says that the files are, if anything.
    splits: tuple[str, ...]
    files: list[Path]

    @cached_property
    def role(self) -> str:
        """What the innermost name that says so takes the files to be."""
        return next(filter(None, reversed(self.roles)), "")

    @cached_property
    def split(self) -> str:
        return next(filter(None, reversed(self.splits)), "")

    @cached_property
    def subject(self) -> tuple[str, ...]:
        """The names that are neither a split's nor a role's: a species, say."""
        return tuple(portable(part) for part, role, split in self.steps() if not (role or split))

    @property
    def kind(self) -> str:
        """Its name as a folder of masks, the same in every split: `1st_manual`, `labels-ah`."""
        for name, role, split in reversed(self.steps()):
            if role == "mask":
                words = (
                    word for word in keywords(name) if word not in (*SPLIT_KEYWORDS, "tr", "ts")
                )
                return " ".join(words) if split else name
        return ""

    def steps(self) -> list[tuple[str, str, str]]:
        return list(zip(self.parts, self.roles, self.splits, strict=True))

    def holding(self, wanted: Callable[[Path], bool]) -> "Folder":
        return replace(self, files=list(filter(wanted, self.files)))


def folders_of(files: Iterable[Path]) -> list[Folder]:
    by_parent = defaultdict(list)
    for path in files:
        by_parent[path.parts[:-1]].append(path)
    depth = shared_length(list(by_parent))
    below = {parts[depth:]: paths for parts, paths in by_parent.items()}
    roles = roles_of_names(below)
    splits = splits_of_names(roles)
    return [
        Folder(parts, tuple(roles[p] for p in parts), tuple(splits[p] for p in parts), paths)
        for parts, paths in below.items()
    ]


def as_masks(unnamed: list[Folder], photos: list[Folder]) -> list[Folder]:
    """Folders such as `vessels` beside `images`, as if their own name said that they hold masks."""
    shared = {part for folder in photos for part in folder.parts}
    renamed = []
    for folder in unnamed:
        own = next((part for part in folder.parts if part not in shared), None)
        if own is not None:
            parts = tuple(f"{part} masks" if part == own else part for part in folder.parts)
            roles = tuple("mask" if part == own else "" for part in folder.parts)
            renamed.append(replace(folder, parts=parts, roles=roles))
    return renamed


def pair_folders(photos: list[Folder], masks: list[Folder], with_parts: bool = True) -> Kinds:
    """`with_parts`, a photo comes again with each further file of its mask."""
    by_kind = defaultdict(list)
    for folder in masks:
        by_kind[folder.kind].append(folder)
    kinds: Kinds = defaultdict(list)
    partners = _Partners(photos)
    for kind, folders in by_kind.items():
        for left, right in partners.of(folders):
            pairs = pair_files(left, right)[0]
            # Several masks for each photo, as in a_color.png and a_labelIds.png.
            tails = by_tail(right) if 2 * len(pairs) <= len(right) and with_parts else {}
            several = {tail: pair_with_parts(left, files) for tail, files in tails.items()}
            if sum(map(len, several.values())) > len(pairs):
                for tail, found in several.items():
                    kinds[f"{kind} {tail}".strip()] += found
            elif not with_parts or len(pairs) == len(right):
                kinds[kind] += pairs
            elif len(left) == 1 < len(photos) and not pairs:  # A file for each object in it.
                kinds[kind] += [(left[0], path) for path in right]
            else:
                kinds[kind] += pair_with_parts(left, right)
    return {kind: pairs for kind, pairs in kinds.items() if pairs}


def _every_word(folder: Folder) -> Hashable:
    said = (
        subject_keywords(part) if role or split else keywords(part)
        for part, role, split in folder.steps()
    )
    return folder.split, tuple(word for words in said for word in words)


def _subject(folder: Folder) -> Hashable:
    return folder.split, tuple(map(keywords, folder.subject))


class _Partners:
    """Finds the photos for folders of masks, by keys that ask less and less of their paths."""

    def __init__(self, photos: list[Folder]) -> None:
        self._photos = photos
        self._tables = [(key, _grouped(photos, key)) for key in (_every_word, _subject)]

    def of(self, masks: list[Folder]) -> Iterable[tuple[list[Path], list[Path]]]:
        every_mask = masks
        taken: set[tuple[str, ...]] = set()
        for key, table in self._tables:
            waiting = []
            for value, folders in _grouped(masks, key).items():
                free = [folder for folder in table.get(value, []) if folder.parts not in taken]
                if free:
                    taken.update(folder.parts for folder in free)
                    yield _files(free), _files(folders)
                else:
                    waiting += folders
            masks = waiting
        if not masks:
            return
        # One side is divided by split or subject and the other is not. Where both are, and
        # differ, equal names would be a coincidence.
        free = [folder for folder in self._photos if folder.parts not in taken]
        photos_divided, masks_divided = (
            len({folder.subject for folder in side}) > 1 for side in (self._photos, every_mask)
        )
        if photos_divided and masks_divided:
            free = [folder for folder in free if not folder.subject]
        if all(any(folder.split for folder in side) for side in (free, masks)):
            photos = _grouped(free, lambda folder: folder.split)
            for split, folders in _grouped(masks, lambda folder: folder.split).items():
                yield _files(photos.get(split, [])), _files(folders)
        else:
            yield _files(free), _files(masks)


def _grouped(
    folders: list[Folder], key: Callable[[Folder], Hashable]
) -> dict[Hashable, list[Folder]]:
    groups = defaultdict(list)
    for folder in folders:
        groups[key(folder)].append(folder)
    return groups


def _files(folders: list[Folder]) -> list[Path]:
    return [path for folder in folders for path in folder.files]
