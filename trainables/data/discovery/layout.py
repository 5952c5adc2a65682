"""Finding the pairs in a data set's folders, whatever their layout."""

from collections import Counter, defaultdict
from pathlib import Path

from spaces.data_options import DataOptions
from spaces.errors import UserError
from spaces.names import spelling
from trainables.data.discovery.folders import Folder, Kinds, as_masks, folders_of, pair_folders
from trainables.data.discovery.keywords import mask_rank, role
from trainables.data.discovery.manifest import manifest_among, read_manifest
from trainables.data.discovery.mixed_folders import masks_among
from trainables.data.discovery.pairing import pair_files
from trainables.data.discovery.split_lists import with_listed_splits
from trainables.data.pairs import Diagnostics, Pair, excerpt, names_of
from trainables.data.photos.files import is_image, list_files

_UNREAD = {
    ".json .xml": "Polygon and box annotations have to be exported as mask images first.",
    ".gz .zip .tar .tgz .rar .7z": "Unpack the archives first.",
    ".mat .seg .npy .npz .nii .dcm .h5": "Arrays have to be saved as PNG or TIFF first.",
    ".heic .heif .avif .jp2 .jxl .dng .cr2 .nef .arw .psd": "Convert these to JPEG or PNG first.",
    ".xlsx .xls .ods": "Save a spreadsheet of pairs as CSV UTF-8.",
}
_UNREAD_PHOTOS = next(suffixes for suffixes in _UNREAD if ".heic" in suffixes).split()


def find_pairs(options: DataOptions, diagnostics: Diagnostics) -> list[Pair]:
    """The pairs that the options point to, with their published split if they have one."""
    data, images, masks = (
        path and path.resolve() for path in (options.data, options.images, options.masks)
    )
    if data and data.is_file():
        return read_manifest(data, images, masks, diagnostics)
    if data and (images or masks):
        raise UserError("Give either --data with a folder, or --images and --masks.")
    root = data or images
    assert root is not None
    files = list_files(root)
    if masks and masks != root:
        mask_files = list_files(masks)
        if root in masks.parents:
            files = [path for path in files if masks not in path.parents]
        elif masks in root.parents:
            mask_files = [path for path in mask_files if root not in path.parents]
        photo_folders = folders_of(filter(is_image, files))
        mask_folders = folders_of(filter(is_image, mask_files))
        folders, files = photo_folders + mask_folders, files + mask_files
        kinds = pair_folders(photo_folders, mask_folders)
    elif (listed := manifest_among(root, files, diagnostics)) is not None:
        return listed
    else:
        folders = folders_of(filter(is_image, files))
        kinds = _kinds_within(folders)
    if not kinds:
        raise UserError(_nothing_paired(root, folders, files))

    chosen, passed_over = _choose(kinds, options.mask_name, diagnostics)
    _report_unused(folders, chosen, passed_over, diagnostics)
    unread = [path for path in files if path.suffix.lower() in _UNREAD_PHOTOS]
    diagnostics.report("Left out, being in a format that is not read", unread)
    place = {path: folder for folder in folders for path in folder.files}
    pairs = [
        Pair(
            name,
            image,
            mask,
            place[image].split or place[mask].split,
            folder="/".join(place[image].subject or place[mask].subject),
        )
        for name, (image, mask) in zip(names_of(list(chosen)), chosen.items(), strict=True)
    ]
    return (
        pairs
        if any(pair.split for pair in pairs)
        else with_listed_splits(pairs, files, diagnostics)
    )


def _kinds_within(folders: list[Folder]) -> Kinds:
    """Masks in folders named for them, beside the photos, or else in a folder of any name."""
    by_role = defaultdict(list)
    for folder in folders:
        by_role[folder.role].append(folder)
    apart = pair_folders(by_role["photo"] + by_role[""], by_role["mask"])
    paired = {path for pairs in apart.values() for pair in pairs for path in pair}
    beside: Kinds = {}
    for folder in folders:
        if folder.role != "preview" and paired.isdisjoint(folder.files):
            photos, marked = masks_among(folder.files)
            for mark, files in marked.items():
                if pairs := pair_files(photos, files)[0]:
                    beside.setdefault(mark, []).extend(pairs)
    best = max(apart, beside, key=lambda kinds: sum(map(len, kinds.values())))
    return best or pair_folders(by_role["photo"], as_masks(by_role[""], by_role["photo"]))


def _choose(
    kinds: Kinds, wanted: str | None, diagnostics: Diagnostics
) -> tuple[dict[Path, Path], set[Path]]:
    """Each photo's mask, and the masks passed over for better ones.

    A kind that loses for one photo is passed over for all, so that a split with no true masks does
    not fall back on its field-of-view masks.
    """
    names = sorted(kinds, key=lambda kind: (mask_rank(kind), kind))
    if wanted is not None:
        exact = [kind for kind in names if spelling(wanted) == spelling(kind)]
        names = exact or [kind for kind in names if spelling(wanted) in spelling(kind)]
        if not names:
            raise UserError(
                f"--mask-name {wanted} fits none of the masks: {excerpt(map(repr, kinds))}."
            )
    chosen: dict[Path, Path] = {}
    owner: dict[Path, str] = {}
    for kind in names:
        rivals = {owner[photo] for photo, _ in kinds[kind] if photo in owner}
        if tied := sorted(rival for rival in rivals if mask_rank(rival) == mask_rank(kind)):
            raise UserError(
                f"The photos have more than one set of masks: {excerpt(map(repr, [*tied, kind]))}. "
                f"Choose one, as in --mask-name '{tied[0]}'."
            )
        if not rivals:
            chosen.update(kinds[kind])
            owner.update((photo, kind) for photo, _ in kinds[kind])
    used = sorted(set(owner.values()))
    others = [kind for kind in kinds if kind not in used]
    if others:
        diagnostics.notes.append(
            f"Using the masks named {excerpt(map(repr, used))}, not {excerpt(map(repr, others))}. "
            "--mask-name chooses others."
        )
    elif len(used) > 1:
        diagnostics.notes.append(f"Using the masks named {excerpt(map(repr, used))} together.")
    return chosen, {mask for kind in others for _, mask in kinds[kind]}


def _report_unused(
    folders: list[Folder],
    chosen: dict[Path, Path],
    passed_over: set[Path],
    diagnostics: Diagnostics,
) -> None:
    used = {*chosen, *chosen.values()}
    singles: list[Path] = []
    whole: list[str] = []
    previews = 0
    for folder in folders:
        unused = [path for path in folder.files if path not in used and path not in passed_over]
        rest = [p for p in unused if "preview" not in (folder.role, role(p.stem))]
        previews += len(unused) - len(rest)
        if len(rest) == len(folder.files) > 3:
            whole.append(f"{rest[0].parent} ({len(rest):,} images)")
        else:
            singles += rest
    if previews:
        diagnostics.notes.append(f"Passing over {previews:,} overlays and previews.")
    diagnostics.report("Left out, having no partner of the same name, or more than one", singles)
    diagnostics.report("Left out, being folders in which no image has a partner", whole)


def _nothing_paired(root: Path, folders: list[Folder], files: list[Path]) -> str:
    others = Counter(path.suffix.lower() for path in files if not is_image(path))
    advice = [
        f"There are {found} files, which are not read. {how}"
        for suffixes, how in _UNREAD.items()
        if (found := excerpt(f"{others[s]:,} {s}" for s in suffixes.split() if others[s]))
    ]
    if not folders:
        return " ".join(
            [f"{root} holds no images (JPEG, PNG, TIFF, BMP, GIF, WebP, PPM).", *advice]
        )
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
