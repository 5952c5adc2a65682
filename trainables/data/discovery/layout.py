"""Finding the pairs in a data set's folders, whatever their layout."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from spaces.data_options import DataOptions
from spaces.errors import UserError
from trainables.data.discovery.annotated import Annotated, find_annotated
from trainables.data.discovery.choice import choose_masks, kinds_named
from trainables.data.discovery.folder_names import is_plain_role
from trainables.data.discovery.folders import Folder, Kinds, as_masks, folders_of, pair_folders
from trainables.data.discovery.keywords import SPLIT_KEYWORDS, keywords, role
from trainables.data.discovery.leftovers import nothing_paired, report_unused, taken_as_empty
from trainables.data.discovery.manifest import manifest_among, read_manifest
from trainables.data.discovery.mask_forms import Descriptions
from trainables.data.discovery.mixed_folders import masks_among
from trainables.data.discovery.pairing import pair_with_parts
from trainables.data.discovery.split_lists import with_listed_splits
from trainables.data.pairs import PLAIN, Diagnostics, MaskForm, Pair, names_of
from trainables.data.photos.files import converted_originals, is_image, list_files

_DESCRIBING_SUFFIXES = (".json", ".yaml", ".yml")  # Such a file stands for its data set.


def find_pairs(options: DataOptions, diagnostics: Diagnostics) -> list[Pair]:
    """The pairs that the options point to, with their published split if they have one."""
    data, images, masks = (
        path and path.resolve() for path in (options.data, options.images, options.masks)
    )
    if data and data.is_file() and data.suffix.lower() in _DESCRIBING_SUFFIXES:
        if data.suffix.lower() == ".json" and data.name != "dataset.json":
            top = data.parent.parent if role(data.parent.name) == "mask" else data.parent
            data, images, masks = None, images or top, data
        else:
            data = data.parent
    if data and (images or masks) and not data.is_file():
        raise UserError("Give either --data with a folder, or --images and --masks.")
    root = masks or data
    assert root is not None
    descriptions = Descriptions(root.parent if root.is_file() else root)
    if data and data.is_file():
        pairs = read_manifest(data, images, masks, diagnostics)
    else:
        pairs = _pairs_in_folders(data or images or root, masks, options, diagnostics)
    for place, pair in enumerate(pairs):
        form = descriptions.completed(pair.mask, pair.form, options.line_width)
        pairs[place] = pair if form is pair.form else replace(pair, form=form)
    descriptions.note(diagnostics)
    if any(pair.split for pair in pairs):
        return pairs
    splits = descriptions.yolo_splits([pair.image for pair in pairs])
    return [replace(pair, split=splits.get(pair.image, "")) for pair in pairs] if splits else pairs


def _pairs_in_folders(
    root: Path, masks: Path | None, options: DataOptions, diagnostics: Diagnostics
) -> list[Pair]:
    files = mask_files = list_files(root)
    if masks and masks != root:
        mask_files = [masks] if masks.is_file() else list_files(masks)
        if root in masks.parents:
            files = [path for path in files if masks not in path.parents]
        elif masks in root.parents:
            mask_files = [path for path in mask_files if root not in path.parents]
    elif (listed := manifest_among(root, files, diagnostics)) is not None:
        return listed
    originals = converted_originals(files)
    diagnostics.report("Left out, having a JPEG of the same name", sorted(originals))
    images = [path for path in files if is_image(path) and not (originals and path in originals)]
    folders = folders_of(images)
    if mask_files is files:
        kinds = _kinds_within(folders)
    else:
        mask_folders = folders_of(filter(is_image, mask_files))
        kinds = pair_folders(folders, mask_folders)
        folders, files = folders + mask_folders, files + mask_files

    drawn = _better_annotations(kinds, images, mask_files, options, diagnostics)
    if drawn.kinds:
        kinds, folders = drawn.kinds, drawn.folders
    if not kinds and drawn.unusable and not options.skip_bad:  # That says all there is to say.
        return []
    if not kinds:
        raise UserError(nothing_paired(root, folders, files))
    wanted, array = options.mask_name, ""
    if wanted and not kinds_named(kinds, wanted) and all(k.startswith("mat") for k in kinds):
        array, wanted = wanted, None
    chosen, passed_over = choose_masks(kinds, wanted, options, diagnostics)

    found: dict[Path, tuple[Path, MaskForm]] = {}
    for photo, (mask, *parts) in chosen.items():
        form = drawn.forms[photo, mask] if drawn.kinds else PLAIN
        if parts or array:
            form = replace(form, parts=tuple(map(str, parts)), entry=array)
        found[photo] = mask, form
    used = passed_over.union(chosen, *chosen.values())
    used.update(
        p for f in folders if "instance" in keywords(f.kind) for p in f.files if len(kinds) > 1
    )
    is_yolo = any(form.kind == "yolo" for _, form in found.values())
    bare = taken_as_empty(folders, chosen, used, is_yolo, options, diagnostics)
    found |= {photo: (photo, MaskForm("empty")) for photo in bare}
    report_unused(folders, used.union(bare), files, diagnostics)

    place = {path: folder for folder in folders for path in folder.files}
    pairs = []
    for name, (image, (mask, form)) in zip(names_of(list(found)), found.items(), strict=True):
        ours = place[image]
        theirs = place.get(mask, ours)
        split = ours.split or theirs.split or drawn.splits.get(image, "")
        subject = "/".join(ours.subject or theirs.subject)
        pairs.append(Pair(name, image, mask, split, folder=subject, form=form))
    if not any(pair.split for pair in pairs):
        pairs = with_listed_splits(pairs, files, diagnostics)
    return pairs if any(pair.split for pair in pairs) else _with_named_splits(pairs, diagnostics)


def _better_annotations(
    kinds: Kinds,
    images: list[Path],
    others: list[Path],
    options: DataOptions,
    diagnostics: Diagnostics,
) -> Annotated:
    """The annotation files, unless mask images do for at least half as many photos."""
    paired = _photos_of(kinds)
    if options.mask_name and not kinds_named(kinds, options.mask_name):
        paired = set()
    masks = {mask for pairs in kinds.values() for _, mask in pairs}
    photos = [path for path in images if path not in masks]
    if paired and 2 * len(paired) >= len(photos):  # No file has to be opened to know that.
        return Annotated()
    found = find_annotated(photos, others)
    if paired and 2 * len(paired) >= len({photo for photo, _ in found.forms}):
        return Annotated()
    if kinds and found.kinds:
        diagnostics.notes.append(f"Using the annotation files, not the {len(masks):,} mask images.")
    diagnostics.report_unusable("files", found.unusable, options.skip_bad)
    diagnostics.problems += found.diagnostics.problems
    return found


def _kinds_within(folders: list[Folder]) -> Kinds:
    """Masks in folders named for them, beside the photos, or else in a folder of any name."""
    by_role = defaultdict(list)
    for folder in folders:
        by_role[folder.role].append(folder)
    apart = pair_folders(by_role["photo"] + by_role[""], by_role["mask"])
    paired = {path for pairs in apart.values() for pair in pairs for path in pair}
    # Previews repeat the names of photos. A site called VIS has names of its own.
    stems = {p.stem for f in folders if by_role["preview"] and f.role != "preview" for p in f.files}
    shown = [f for f in folders if f.role != "preview" or stems.isdisjoint(p.stem for p in f.files)]
    beside = _beside([folder for folder in shown if paired.isdisjoint(folder.files)])
    best = max(apart, beside, key=lambda kinds: sum(map(len, kinds.values())))
    # A site called `lab` may hold its photos with their masks, as the other sites do.
    odd = [folder for folder in by_role["mask"] if not is_plain_role(folder.kind)]
    if any(role(mark) == "mask" or mark.startswith(".") for mark in _beside(odd)):
        best = max(_beside(shown), best, key=lambda kinds: len(_photos_of(kinds)))
    return best or pair_folders(by_role["photo"], as_masks(by_role[""], by_role["photo"]))


def _beside(folders: list[Folder]) -> Kinds:
    kinds: Kinds = {}
    for folder in folders:
        photos, marked = masks_among(folder.files)
        for mark, files in marked.items():
            if pairs := pair_with_parts(photos, files):
                kinds.setdefault(mark, []).extend(pairs)
    return kinds


def _photos_of(kinds: Kinds) -> set[Path]:
    return {photo for pairs in kinds.values() for photo, _ in pairs}


def _with_named_splits(pairs: list[Pair], diagnostics: Diagnostics) -> list[Pair]:
    """As in DRIVE, where every name ends in its split: 21_training.tif and 01_test.tif."""
    splits = []
    for pair in pairs:
        if (last := ("", *keywords(pair.image.stem))[-1]) not in SPLIT_KEYWORDS:
            return pairs
        splits.append(SPLIT_KEYWORDS[last])
    if not {"train"} < set(splits):
        return pairs
    diagnostics.notes.append("Each photo's name ends in its split.")
    return [replace(pair, split=split) for pair, split in zip(pairs, splits, strict=True)]
