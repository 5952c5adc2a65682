"""Pairs whose files have been read, and whose masks line up with their photos."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from spaces.data_options import DataOptions
from trainables.data.annotations.canvas import CLIPPED
from trainables.data.cache.index import Index, open_index
from trainables.data.labels.histogram import MaskFacts
from trainables.data.labels.mask_files import DRAWN
from trainables.data.labels.reading import MaskReading
from trainables.data.pairs import Diagnostics, Pair
from trainables.data.photos.files import apply_orientation
from trainables.data.scan import (
    HashedFile,
    PhotoFacts,
    identify,
    mask_file,
    run_lengths_of,
    scan_masks,
    scan_photos,
)


@dataclass(frozen=True)
class Sample:
    pair: Pair
    image: HashedFile
    mask: HashedFile
    photo_facts: PhotoFacts
    mask_facts: MaskFacts
    mask_turn: int = 1  # The EXIF orientation that the mask takes over from its photo.


def read_samples(
    pairs: Sequence[Pair],
    options: DataOptions,
    diagnostics: Diagnostics,
) -> list[Sample]:
    """The usable pairs. The others are reported, as fatal unless the options skip them."""
    with open_index() as index:
        parts = [Path(part) for pair in pairs for part in pair.form.parts]
        found = identify(
            [path for pair in pairs for path in (pair.image, pair.mask)] + parts, index
        )
        images = [found[pair.image] for pair in pairs]
        photo_facts = scan_photos([each for each in images if not isinstance(each, str)], index)
        photos = [each if isinstance(each, str) else photo_facts[each.digest] for each in images]
        masks = [_mask_of(pair, photo, found) for pair, photo in zip(pairs, photos, strict=True)]
        mask_facts = scan_masks([each for each in masks if isinstance(each, HashedFile)], index)

    samples, unreadable = [], []
    for pair, image, photo, mask in zip(pairs, images, photos, masks, strict=True):
        truth = mask_facts[mask.digest] if isinstance(mask, HashedFile) else mask
        if isinstance(photo, PhotoFacts) and isinstance(truth, MaskFacts):
            assert isinstance(image, HashedFile) and isinstance(mask, HashedFile)
            known = replace(pair, identity=photo.pixel_digest, form=mask.form)
            samples.append(Sample(known, image, mask, photo, truth))
        outcomes = (pair.image, photo), (pair.mask, truth)
        unreadable += [f"{path} {why}" for path, why in outcomes if isinstance(why, str)]

    samples, mismatched = _aligned(samples, options.mask_orientation, diagnostics)
    diagnostics.report_unusable("files", unreadable, options.skip_bad)
    diagnostics.report_unusable("pairs", mismatched, options.skip_bad)
    _pass_on_remarks(samples, diagnostics)
    return samples


def _mask_of(
    pair: Pair, photo: PhotoFacts | str, found: dict[Path, HashedFile | str]
) -> HashedFile | str | None:
    """None for shapes that have no photo to be drawn on."""
    form, file = pair.form, found[pair.mask]
    if form.kind in DRAWN:
        if isinstance(photo, str):
            return None
        form = replace(form, size=photo.size)
    parts = []
    for path in form.parts:
        if isinstance(part := found[Path(path)], str):
            return f"cannot be joined with {path}, which {part}"
        parts.append(part)
    return file if isinstance(file, str) else mask_file(file, form, parts)


def _pass_on_remarks(samples: Sequence[Sample], diagnostics: Diagnostics) -> None:
    remarked = defaultdict(list)
    for sample in samples:
        for remark in sample.mask_facts.remarks:
            remarked[remark].append(sample.pair)
    diagnostics.report(CLIPPED, (f"{p.mask}, for {p.name}" for p in remarked.pop(CLIPPED, [])))
    for remark, pairs in remarked.items():
        diagnostics.notes.append(
            f"{remark}, in {len(pairs):,} masks such as that of {pairs[0].name}."
        )
    diagnostics.report(
        "Photos with bands that are not used: only the first three are, or the first of two",
        (sample.pair.image for sample in samples if sample.photo_facts.unused_bands),
    )


def decode_mask(
    sample: Sample, reading: MaskReading, index: Index
) -> tuple[np.ndarray, np.ndarray | None]:
    """The foreground and any ignored pixels as 0/255, aligned with the upright photo."""
    runs = run_lengths_of(sample.mask, index)
    wanted, ignored = reading.classify(runs)
    foreground = apply_orientation(runs.paint(wanted), sample.mask_turn)
    return foreground, apply_orientation(
        runs.paint(ignored), sample.mask_turn
    ) if ignored.any() else None


def _aligned(
    samples: list[Sample], chosen: str | None, diagnostics: Diagnostics
) -> tuple[list[Sample], list[str]]:
    """Some labelling tools show a photo upright and others as it is stored.

    Sizes tell which it was for a quarter turn. For a half turn, a flip or a square they cannot, so
    the rest of the data set decides, or else the user.
    """
    fits = [_orientations_that_fit(sample) for sample in samples]
    evidence = {
        fit[0]
        for sample, fit in zip(samples, fits, strict=True)
        if len(fit) == 1
        and sample.photo_facts.orientation > 1
        and sample.mask_facts.orientation == 1
        and sample.pair.form.kind != "empty"
    }
    convention = chosen or (evidence.pop() if len(evidence) == 1 else None)
    aligned, mismatched, unknown = [], [], []
    for sample, fit in zip(samples, fits, strict=True):
        photo = sample.photo_facts
        if not fit:
            mask_size, photo_size = (f"{w}x{h}" for h, w in (sample.mask_facts.size, photo.size))
            mismatched.append(
                f"{sample.pair.mask} is {mask_size} but {sample.pair.image} is {photo_size}."
            )
            continue
        drawn_on = fit[0] if len(fit) == 1 else convention
        if drawn_on is None:
            unknown.append(f"{sample.pair.image} has EXIF orientation {photo.orientation}.")
        aligned.append(
            replace(sample, mask_turn=photo.orientation) if drawn_on == "stored" else sample
        )
    diagnostics.report(
        "Rotated photos whose masks fit either way. Say how the masks were drawn with "
        "--mask-orientation upright (as a viewer shows the photo) or stored, and compare with the "
        "contact sheet of `segfront check`",
        unknown,
        fatal=True,
    )
    rotated = sum(sample.photo_facts.orientation > 1 for sample in aligned)
    if rotated and not unknown:
        turned = sum(sample.mask_turn > 1 for sample in aligned)
        note = (
            f"{rotated:,} photos have an EXIF rotation; {turned:,} of their masks turn with them."
        )
        if not chosen and (inferred := sum(len(fit) == 2 for fit in fits)):
            note += (
                f" For {inferred:,} the sizes cannot tell, so their masks are taken to be "
                f"{convention} like the others (--mask-orientation)."
            )
        diagnostics.notes.append(note)
    return aligned, mismatched


def _orientations_that_fit(sample: Sample) -> list[str]:
    photo, mask = sample.photo_facts, sample.mask_facts
    fit = ["upright"] if mask.size == photo.size else []
    stored = photo.size[::-1] if photo.orientation >= 5 else photo.size
    if photo.orientation > 1 and mask.orientation == 1 and mask.size == stored:
        fit.append("stored")
    # These tools show a photo upright.
    return fit[:1] if sample.pair.form.kind in ("labelme", "yolo", "empty") else fit
