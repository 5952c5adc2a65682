"""Pairs whose files have been read, and whose masks line up with their photos."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from spaces.data_options import DataOptions
from trainables.data.cache.index import Index, open_index
from trainables.data.labels.reading import MaskReading
from trainables.data.pairs import Diagnostics, Pair
from trainables.data.photos.files import apply_orientation
from trainables.data.scan import (
    HashedFile,
    MaskFacts,
    PhotoFacts,
    identify,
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
    images, masks = [pair.image for pair in pairs], [pair.mask for pair in pairs]
    with open_index() as index:
        found = identify(images + masks, index)
        sources = {path: source for path, source in found.items() if isinstance(source, HashedFile)}
        mask_facts = scan_masks([sources[p] for p in masks if p in sources], index)
        photos = [sources[path] for path in images if path in sources]
        photo_facts = scan_photos(photos, index)

    samples, unreadable = [], []
    for pair in pairs:
        image, mask = found[pair.image], found[pair.mask]
        photo = image if isinstance(image, str) else photo_facts[image.digest]
        truth = mask if isinstance(mask, str) else mask_facts[mask.digest]
        if isinstance(photo, PhotoFacts) and isinstance(truth, MaskFacts):
            known = replace(pair, identity=photo.pixel_digest)
            samples.append(Sample(known, sources[pair.image], sources[pair.mask], photo, truth))
        outcomes = (pair.image, photo), (pair.mask, truth)
        unreadable += [f"{path} {why}" for path, why in outcomes if isinstance(why, str)]

    samples, mismatched = _aligned(samples, options.mask_orientation, diagnostics)
    for what, cases in (("files", unreadable), ("pairs", mismatched)):
        if options.skip_bad:
            diagnostics.report(f"Left out by --skip-bad, as unusable {what}", cases)
        else:
            summary = f"Unusable {what}; repair them, or leave them out with --skip-bad"
            diagnostics.report(summary, cases, fatal=True)
    return samples


def decode_mask(
    sample: Sample, reading: MaskReading, index: Index
) -> tuple[np.ndarray, np.ndarray | None]:
    """The foreground and any ignored pixels as 0/255, aligned with the upright photo."""
    runs = run_lengths_of(sample.mask, index)
    wanted, ignored = reading.classify(runs.codes)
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
    return fit
