"""The files that are in no pair: photos with no mask, previews, and all if nothing pairs."""

import shlex
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from spaces.data_options import DataOptions
from trainables.data.discovery.folders import Folder
from trainables.data.discovery.mixed_folders import masks_among, previews_among
from trainables.data.pairs import Diagnostics, excerpt
from trainables.data.photos.files import FORMAT_NAMES, is_image

_UNREAD_PHOTOS = ".jp2 .jxl .dng .cr2 .nef .arw .psd"
_UNREAD = {
    ".json": "Of JSON, LabelMe's, COCO's and Supervisely's is read, beside its photos.",
    ".xml": "Export such annotations as masks, or in COCO's or YOLO's format.",
    ".gz .zip .tar .tgz .rar .7z": "Unpack the archives first.",
    ".seg .npy .npz .nii .dcm .h5": "Arrays have to be saved as PNG or TIFF first.",
    _UNREAD_PHOTOS: "Convert these to JPEG or PNG first.",
    ".xlsx .xls .ods": "Save a spreadsheet of pairs as CSV UTF-8.",
}


def taken_as_empty(
    folders: list[Folder],
    labelled: Collection[Path],
    used: set[Path],
    is_yolo: bool,
    options: DataOptions,
    diagnostics: Diagnostics,
) -> list[Path]:
    """The photos with no mask that count as all background, as they do in YOLO's format."""
    if options.unlabelled == "skip" or not (options.unlabelled or is_yolo):
        return []
    bare = []
    for folder in folders:
        in_use = any(path in labelled for path in folder.files)
        if in_use or (options.unlabelled and folder.role == "photo"):
            images = [path for path in folder.files if is_image(path)]
            has_masks = any(path in used and path not in labelled for path in images)
            photos = masks_among(images)[0] if has_masks else images
            bare += [path for path in photos if path not in used]
    if not options.unlabelled and len(bare) > len(labelled):
        command = shlex.join([*options.check_command(), "--unlabelled", "skip"])
        summary = (
            f"Most photos have no label file. If they are not labelled yet, run `{command}`; if "
            "they show only background, give --unlabelled empty"
        )
        diagnostics.report(summary, bare, fatal=True)
    elif bare:
        diagnostics.notes.append(
            f"{len(bare):,} photos with no mask count as all background, such as {bare[0].name}. "
            "--unlabelled skip leaves them out."
        )
    return bare


def report_unused(
    folders: list[Folder], used: set[Path], files: list[Path], diagnostics: Diagnostics
) -> None:
    singles: list[Path] = []
    whole: list[str] = []
    previews = 0
    for folder in folders:
        unused = [path for path in folder.files if path not in used and is_image(path)]
        shown = previews_among(folder.files) if unused else set()
        rest = [] if folder.role == "preview" else [path for path in unused if path not in shown]
        previews += len(unused) - len(rest)
        if len(rest) == len(folder.files) > 3:
            whole.append(f"{rest[0].parent} ({len(rest):,} images)")
        else:
            singles += rest
    if previews:
        diagnostics.notes.append(f"Passing over {previews:,} overlays and previews.")
    diagnostics.report(
        "Left out, having no partner of the same name, or more than one; --unlabelled empty takes "
        "photos with no mask as all background",
        singles,
    )
    diagnostics.report("Left out, being folders in which no image has a partner", whole)
    suffixes = tuple(_UNREAD_PHOTOS.split())
    unread = [path for path in files if path.name.lower().endswith(suffixes)]
    diagnostics.report("Left out, being in a format that is not read", unread)


def nothing_paired(root: Path, folders: list[Folder], files: list[Path]) -> str:
    others = Counter(path.suffix.lower() for path in files if not is_image(path))
    advice = [
        f"There are {found} files, which are not read. {how}"
        for suffixes, how in _UNREAD.items()
        if (found := excerpt(f"{others[s]:,} {s}" for s in suffixes.split() if others[s]))
    ]
    if not folders:
        return " ".join([f"{root} holds no images ({FORMAT_NAMES}).", *advice])
    seen = excerpt(
        f"{f.files[0].parent} ({len(f.files):,}, such as {f.files[0].name})" for f in folders
    )
    way_out = (
        "Name the two folders with --images DIR --masks DIR. If the file names do not correspond, "
        "list the pairs in a CSV with the columns image and mask, and give that as the data."
    )
    return " ".join(
        [f"No photo could be paired with a mask. Images are in {seen}.", *advice, way_out]
    )
