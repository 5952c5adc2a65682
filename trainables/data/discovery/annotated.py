"""Pairing photos with annotation files: one for each photo, or COCO's one for many."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from trainables.data.annotations.coco import read_coco
from trainables.data.annotations.labelme import read_labelme
from trainables.data.annotations.legends import LEGEND_FILES
from trainables.data.discovery.folders import Folder, Kinds, folders_of, pair_folders
from trainables.data.discovery.keywords import SPLIT_KEYWORDS, keywords, role, split_in
from trainables.data.discovery.split_lists import LIST_NAME
from trainables.data.pairs import SPLITS, Diagnostics, MaskForm, portable, shared_length
from trainables.data.photos.files import is_image
from trainables.data.text_files import UnreadableFile, read_json

ANNOTATION_SUFFIXES = (".json", ".txt", ".mat")
_HEAD_BYTES = 16_384
_JSON_SIGNS = {
    "labelme": re.compile(r'"(shapes|imagePath|imageData)"\s*:'),
    "supervisely": re.compile(r'(?s)\A(?=.*"objects"\s*:)(?=.*"size"\s*:\s*\{)'),
    "coco": re.compile(r'"(images|annotations|categories|licenses|info)"\s*:\s*[\[{]'),
}
_YOLO_LINE = re.compile(r"\W*\d+(\.0*)?[\s,;]+[-\d.]+[\s,;]")


@dataclass
class Annotated:
    """Each kind is named for its format. An embedded photo's path is that of its LabelMe file."""

    kinds: Kinds = field(default_factory=lambda: defaultdict(list))
    forms: dict[tuple[Path, Path], MaskForm] = field(default_factory=dict)
    splits: dict[Path, str] = field(default_factory=dict)  # As the names of COCO files give them.
    folders: list[Folder] = field(default_factory=list)
    unusable: list[str] = field(default_factory=list)
    diagnostics: Diagnostics = field(default_factory=Diagnostics)

    def add(self, kind: str, photo: Path, path: Path, form: MaskForm) -> None:
        self.kinds[kind.strip()].append((photo, path))
        self.forms[photo, path] = form


def format_of(path: Path) -> str:
    """The annotation format that a file's suffix and first bytes show, if any."""
    suffix = path.suffix.lower()
    if suffix not in (".json", ".txt") or not path.is_file():
        return "mat" if suffix == ".mat" else ""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES).replace(b"\0", b"").decode(errors="replace")
    if suffix == ".txt":
        return "yolo" if _YOLO_LINE.match(head) or path.parent.name.lower() == "labels" else ""
    return next((name for name, sign in _JSON_SIGNS.items() if sign.search(head)), "")


def formats_among(files: Iterable[Path]) -> dict[Path, str]:
    """The files that may be annotations, each with its format or else nothing."""
    return {
        path: format_of(path)
        for path in files
        if path.suffix.lower() in ANNOTATION_SUFFIXES
        and path.name not in (*LEGEND_FILES, "classes.txt")
        and not LIST_NAME.fullmatch(path.name.lower())
    }


def embedded_photos(files: list[Path]) -> set[Path]:
    """The LabelMe files that hold their photo, and have none of their name beside them."""
    documents = [path for path in files if path.suffix.lower() == ".json"]
    beside = {path.with_suffix("") for path in files if documents and is_image(path)}
    found = set()
    for path in documents:
        with suppress(UnreadableFile):
            alone = path.with_suffix("") not in beside and format_of(path) == "labelme"
            found |= {path} if alone and read_labelme(path).imageData else set()
    return found


def masks_by_name(files: list[Path]) -> dict[Path, tuple[Path, MaskForm]]:
    """The annotations among `files`, each under a path that has the name of its photo."""
    found = {}
    for path, name in formats_among(files).items():
        if name == "coco" and (document := read_coco(path)) and document.has_shapes:
            for file_name, form in document.photos:
                found[path / file_name.replace("\\", "/").lstrip("/")] = path, form
        elif name not in ("", "coco"):
            found[path] = path, MaskForm(name)
    return found


def find_annotated(photos: list[Path], others: list[Path]) -> Annotated:
    """`others` are the files among which annotations are sought."""
    found, formats = Annotated(), formats_among(others)
    singles = {path: name for path, name in formats.items() if name not in ("", "coco")}
    # An empty or damaged file shows no format, but its neighbours do.
    usual = {(path.parent, path.suffix.lower()): name for path, name in singles.items()}
    for path in (path for path, name in formats.items() if not name):
        if name := usual.get((path.parent, path.suffix.lower())):
            singles[path] = name
    folders = folders_of([*photos, *singles])
    photo_folders = [
        folder.holding(is_image)
        for folder in folders
        if folder.role in ("photo", "") or not all(map(is_image, folder.files))
    ]
    photo_folders = [folder for folder in photo_folders if folder.files]
    for name in sorted(set(singles.values())):
        own = {path for path, each in singles.items() if each == name}
        holders = [held for folder in folders if (held := folder.holding(own.__contains__)).files]
        for kind, pairs in pair_folders(photo_folders, holders, with_parts=False).items():
            for photo, path in pairs:
                found.add(f"{name} {kind}", photo, path, MaskForm(name))
                own.discard(path)
        strays = [(f, path) for f in holders for path in f.files if path in own and formats[path]]
        _place_strays(name, strays, found)
    paired = {path for _, path in found.forms}
    for path in (path for path, name in formats.items() if not name and path not in paired):
        if path.suffix.lower() == ".json":  # It may be all that is left of a COCO file.
            try:
                read_json(path)
            except UnreadableFile as error:
                found.unusable.append(str(error))
    _add_coco([path for path, name in formats.items() if name == "coco"], photo_folders, found)
    named = {photo for photo, _ in found.forms}.difference(photos, singles)
    found.folders = folders_of([*photos, *singles, *named]) if named else folders
    return found


def _place_strays(name: str, strays: list[tuple[Folder, Path]], found: Annotated) -> None:
    """Annotations with no photo of their name. A LabelMe file may point to its own, or hold it."""
    missing = []
    for folder, path in strays:
        if name != "labelme":
            missing.append(str(path))
            continue
        try:
            document = read_labelme(path)
        except UnreadableFile as error:
            found.unusable.append(str(error))
            continue
        named = (document.imagePath or "").replace("\\", "/").replace("\0", "")[:250]
        photo = path if document.imageData else (path.parent / named).resolve()
        if document.imageData or (is_image(photo) and photo.is_file()):
            found.add(f"{name} {folder.kind}", photo, path, MaskForm(name))
        else:
            missing.append(f"{path} names '{named}', and holds no imageData")
    found.diagnostics.report("Left out, being annotations of a photo that is missing", missing)


def _add_coco(paths: list[Path], folders: list[Folder], found: Annotated) -> None:
    documents = {}
    for path in paths:
        try:
            if document := read_coco(path):
                documents[path] = document
        except UnreadableFile as error:
            found.unusable.append(str(error))
    drawn = {path: document for path, document in documents.items() if document.has_shapes}
    if drawn:
        boxes = (path for path in documents if path not in drawn)
        found.diagnostics.report("Left out, being COCO files without a segmentation", boxes)
    else:
        found.unusable += [f"{path} holds no segmentation, at most boxes." for path in documents]
    photos, missing, repeated = _Photos(folders), [], []
    taken = set()
    # Where two parts of a split list one photo, it stays in the later.
    for path in sorted(drawn, key=lambda path: -("", *SPLITS).index(split_in(path.stem))):
        split = split_in(path.stem)
        words = (w for w in keywords(path.stem) if w not in (*SPLIT_KEYWORDS, "coco"))
        kind = " ".join(["coco", *(w for w in words if not (split and w.isdigit()))])
        missing += [f"{path} lists no image with the id {key}" for key in drawn[path].orphans]
        for file_name, form in drawn[path].photos:
            if (photo := photos.named(file_name, path, split)) is None:
                missing.append(f"{path} names '{file_name}', which fits no photo, or several")
            elif (kind, photo) in taken:
                repeated.append(f"{file_name} in {path}")
            else:
                taken.add((kind, photo))
                found.add(kind, photo, path, form)
                found.splits[photo] = split or found.splits.get(photo, "")
    found.diagnostics.report("Left out, being annotations of a photo that is missing", missing)
    found.diagnostics.report("Left out, as the photo is already listed once", repeated)


class _Photos:
    """Finds the photo that a COCO file names, with a path that was true on another machine."""

    def __init__(self, folders: list[Folder]) -> None:
        self._by_end = defaultdict(list)
        for folder in folders:
            for photo in folder.files:
                parts = self._parts(str(photo))
                for end in self._ends(parts):
                    self._by_end[end].append((photo, parts, folder))

    def named(self, file_name: str, source: Path, split: str) -> Path | None:
        parts = self._parts(file_name)
        fitting = next(filter(None, map(self._by_end.get, self._ends(parts))), [])
        if len(fitting) < 2:
            return fitting[0][0] if fitting else None
        merits = [
            (
                shared_length([parts[::-1], own[::-1]]),
                bool(split) and folder.split == split,
                shared_length([photo.parts, source.parts]),
                role(photo.parent.name) == "photo",
            )
            for photo, own, folder in fitting
        ]
        best = max(merits)
        return fitting[merits.index(best)][0] if merits.count(best) == 1 else None

    @staticmethod
    def _parts(path: str) -> tuple[str, ...]:
        return tuple(portable(path).casefold().replace("\\", "/").split("/"))

    @staticmethod
    def _ends(parts: tuple[str, ...]) -> list[object]:
        """From the most telling: with its folder, alone, and without its suffix."""
        return [*dict.fromkeys([parts[-3:], parts[-2:], parts[-1:]]), PurePosixPath(parts[-1]).stem]
