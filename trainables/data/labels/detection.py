"""Deciding how a data set's masks are read, as a whole, and reading one."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from spaces.data_options import Values, value_names
from spaces.errors import UserError
from trainables.data.labels.blur import DARK, FEW_CLASSES, clean_shades
from trainables.data.labels.histogram import (
    merged,
    recoded,
    uses_palette_indices,
    values_and_shares,
)
from trainables.data.labels.reading import MaskReading, nearest
from trainables.data.labels.run_lengths import read_run_lengths
from trainables.data.labels.values import (
    VOC_BORDER,
    WHITE,
    brightness,
    index_of,
    parse_value,
    shade_name,
    shade_of,
)
from trainables.data.scan import MaskFacts, mask_facts


def read_mask(path: Path, reading: MaskReading) -> tuple[np.ndarray, np.ndarray | None]:
    """The foreground, and the ignored pixels if there are any, as booleans."""
    runs = read_run_lengths(path)
    foreground, ignored = reading.classify(runs.codes)
    return runs.paint(foreground) > 0, runs.paint(ignored) > 0 if ignored.any() else None


def decide_reading(
    paths: Iterable[Path], foreground: Values = None, ignore: Values = None, truth: bool = True
) -> MaskReading:
    """The reading of these masks. Unless they are `truth`, they may be empty or mostly white."""
    return reading_of(
        [mask_facts(read_run_lengths(path)) for path in paths], foreground, ignore, truth
    )


def reading_of(
    masks: Sequence[MaskFacts], foreground: Values, ignore: Values, truth: bool = True
) -> MaskReading:
    wanted, unwanted = _checked("--foreground", foreground), _checked("--ignore", ignore)
    if both := set(wanted) & set(unwanted):
        raise UserError(f"{', '.join(sorted(both))} is in both --foreground and --ignore.")
    reading = MaskReading(wanted, tuple(name for name in unwanted if name != "none"))
    named = [parse_value(name) for name in wanted + reading.ignore]
    histogram = merged(mask.histogram for mask in masks)
    shades = recoded(histogram, shade_of(histogram["code"]))
    lossy = any(mask.lossy and mask.histogram["code"].any() for mask in masks)
    if clean := clean_shades(shades, lossy, named):
        histogram = recoded(shades, nearest(shades["code"], np.array(clean)))
        reading = _for_blurred(reading, clean, truth)
    else:
        reading = replace(
            reading, by_index=uses_palette_indices(histogram["code"], wanted + reading.ignore)
        )
        if not unwanted:
            reading = _with_border_ignored(reading, masks, histogram)
    if not (wanted or reading.ignore):  # Numbers play no part, so the form of the files does not.
        reading = replace(reading, by_index=False)

    absent = [name for name in wanted if not reading.matches(histogram["code"], (name,)).any()]
    if absent and truth:
        raise _refusal(f"No mask holds --foreground {', '.join(absent)}.", histogram)
    if not wanted:
        _refuse_guesswork(reading, masks, histogram, lossy, truth)
    return reading


def foreground_share(mask: MaskFacts, reading: MaskReading) -> float:
    pixels = mask.histogram["pixels"]
    return float(pixels[reading.classify(mask.histogram["code"])[0]].sum() / pixels.sum())


def _checked(flag: str, values: Values) -> tuple[str, ...]:
    names = value_names(values)
    if flag == "--ignore" and names == ("none",):
        return names
    shades = [parse_value(name) for name in names]
    if len(shades) == 3 and len(set(shades)) == 2 and max(shades) <= WHITE:
        raise UserError(
            f"{flag} {','.join(names)} is a list of three values. For one colour, write "
            f"{flag} '#{bytes(shades).hex()}'."
        )
    return tuple(dict.fromkeys(names))


def _for_blurred(reading: MaskReading, clean: list[int], truth: bool) -> MaskReading:
    if not reading.foreground:
        # The levels of a prediction are degrees of belief in one class, not several classes.
        levels = brightness(np.array(clean[1:])).tolist()
        reading = replace(reading, threshold=((min if truth else max)(levels) + 1) // 2)
    if reading.foreground or reading.ignore:
        reading = replace(reading, clean_values=tuple(map(shade_name, clean)))
    return reading


def _with_border_ignored(
    reading: MaskReading, masks: Sequence[MaskFacts], histogram: np.ndarray
) -> MaskReading:
    """Pascal VOC's convention: 255 beside class numbers marks pixels that nobody labelled."""

    def numbers(codes: np.ndarray) -> set[int]:
        indexed = (index_of(codes) >= 0) & reading.by_index
        return set(np.where(indexed, index_of(codes), shade_of(codes)).tolist())

    codes, border = histogram["code"], str(WHITE)
    if VOC_BORDER in shade_of(codes):
        if numbers(codes[shade_of(codes) == VOC_BORDER]) != {WHITE}:
            border = shade_name(VOC_BORDER)
    else:
        found = (numbers(mask.histogram["code"]) for mask in masks)
        beside = [not held.isdisjoint(range(1, DARK)) for held in found if WHITE in held]
        if not any(beside):
            return reading
        if 2 * sum(beside) <= len(beside) and not reading.foreground:
            cause = (
                "255 is all the foreground of most masks, but lies beside class numbers in some."
            )
            raise _refusal(cause, histogram)
    asked_for = reading.matches(codes, (border,)) & reading.matches(codes, reading.foreground)
    return reading if asked_for.any() else replace(reading, ignore=(border,))


def _refuse_guesswork(
    reading: MaskReading,
    masks: Sequence[MaskFacts],
    histogram: np.ndarray,
    lossy: bool,
    truth: bool,
) -> None:
    """Raise unless everything that is not black is plainly the foreground."""

    def classes(codes: np.ndarray) -> set[int]:
        return set(shade_of(codes[reading.classify(codes)[0]]).tolist())

    found = classes(histogram["code"])
    if lossy and reading.threshold == 1:
        cause = "The masks are JPEG files of near-black values, which JPEG does not keep apart."
        raise _refusal(f"{cause} Export them again as PNG.", histogram)
    if len(found) > FEW_CLASSES:
        # One colour for each species is still one class to a mask.
        single = sum(len(classes(mask.histogram["code"])) <= 1 for mask in masks)
        if single < 0.95 * len(masks):
            raise _refusal(
                f"The masks hold {len(found)} classes besides the background.", histogram
            )
    if not truth:
        return
    if not found:
        raise UserError(f"All {len(masks)} masks are empty. Check that they are the right files.")
    share = np.mean([foreground_share(mask, reading) for mask in masks])
    # A crown that fills its frame still leaves the corners black.
    corners = histogram["corners"][reading.classify(histogram["code"])[0]].sum() / (4 * len(masks))
    if share > (0.75 if corners < 0.25 else 0.5):
        raise _refusal(
            f"{share:.0%} of the masks' area is not black, so they look inverted or have no black "
            "background.",
            histogram,
        )


def _refusal(cause: str, histogram: np.ndarray) -> UserError:
    return UserError(
        f"{cause} Their values and shares are {values_and_shares(histogram)}. Say which to segment "
        "with --foreground V[,V..], and leave out unlabelled pixels with --ignore V[,V..]."
    )
