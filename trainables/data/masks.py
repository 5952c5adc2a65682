"""Deciding how a data set's masks are read, as a whole, and reading one."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from spaces.data_options import Values, value_names
from spaces.errors import UserError
from trainables.data.blur import APART, DARK, clean_shades, distance
from trainables.data.mask_values import (
    COLOUR,
    VOC_BORDER,
    WHITE,
    brightness,
    index_of,
    parse_value,
    shade_name,
    shade_of,
)
from trainables.data.reading import MaskReading, nearest
from trainables.data.runs import TALLY, read_runs
from trainables.data.scan import MaskFacts, mask_facts

FEW_CLASSES = 4


def read_mask(path: Path, reading: MaskReading) -> tuple[np.ndarray, np.ndarray | None]:
    """The foreground, and the ignored pixels if there are any, as booleans."""
    runs = read_runs(path)
    foreground, ignored = reading.classify(runs.codes)
    return runs.paint(foreground) > 0, runs.paint(ignored) > 0 if ignored.any() else None


def decide_reading(
    paths: Iterable[Path], foreground: Values = None, ignore: Values = None, truth: bool = True
) -> MaskReading:
    """The reading of these masks. Unless they are `truth`, they may be empty or mostly white."""
    return reading_of([mask_facts(read_runs(path)) for path in paths], foreground, ignore, truth)


def reading_of(
    masks: Sequence[MaskFacts], foreground: Values, ignore: Values, truth: bool = True
) -> MaskReading:
    wanted, unwanted = _checked("--foreground", foreground), _checked("--ignore", ignore)
    if both := set(wanted) & set(unwanted):
        raise UserError(f"{', '.join(sorted(both))} is in both --foreground and --ignore.")
    tally = _merged(np.concatenate([mask.tally for mask in masks]))
    shades = tally.copy()
    shades["code"] = shade_of(tally["code"])
    shades = _merged(shades)
    lossy = any(mask.lossy and mask.tally["code"].any() for mask in masks)
    clean = clean_shades(shades, lossy)

    reading = MaskReading(wanted, tuple(name for name in unwanted if name != "none"))
    if clean:
        reading = _for_blurred(reading, clean, shades)
        tally = shades
        tally["code"] = nearest(shades["code"], _with_named(clean, reading, shades))
        tally = _merged(tally)
    else:
        reading = replace(reading, by_index=_goes_by_index(tally["code"], wanted + reading.ignore))
        if not unwanted:
            reading = _with_border_ignored(reading, masks, tally["code"])
    if not (wanted or reading.ignore):  # Numbers play no part, so the form of the files does not.
        reading = replace(reading, by_index=False)

    absent = [name for name in wanted if not reading.matches(tally["code"], (name,)).any()]
    if absent and truth:
        raise _refusal(f"No mask holds --foreground {', '.join(absent)}.", tally)
    if not wanted:
        _refuse_guesswork(reading, masks, tally, lossy, truth)
    return reading


def foreground_share(mask: MaskFacts, reading: MaskReading) -> float:
    pixels = mask.tally["pixels"]
    return float(pixels[reading.classify(mask.tally["code"])[0]].sum() / pixels.sum())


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


def _merged(tally: np.ndarray) -> np.ndarray:
    codes, place = np.unique(tally["code"], return_inverse=True)
    merged = np.zeros(len(codes), TALLY)
    merged["code"] = codes
    for name in ("pixels", "rim", "flat"):
        merged[name] = np.bincount(place, tally[name])
    return merged


def _for_blurred(reading: MaskReading, clean: list[int], shades: np.ndarray) -> MaskReading:
    if not reading.foreground:
        reading = replace(reading, threshold=int(brightness(np.array(clean[1:])).min() + 1) // 2)
    if reading.foreground or reading.ignore:
        values = _with_named(clean, reading, shades).tolist()
        reading = replace(reading, clean_values=tuple(map(shade_name, values)))
    return reading


def _with_named(clean: list[int], reading: MaskReading, shades: np.ndarray) -> np.ndarray:
    """The clean shades, with the user's exact values in place of the estimates near them."""
    values = np.array(clean)
    for shade in map(parse_value, reading.foreground + reading.ignore):
        apart = distance(shade, values)
        if apart.argmin() > 0 and apart.min() < DARK:
            values[apart.argmin()] = shade
        elif (
            apart.min() >= APART
            and shade >= COLOUR
            and distance(shade, shades["code"]).min() < DARK
        ):
            values = np.append(values, shade)  # A colour too thin to fill an area.
    return values


def _goes_by_index(codes: np.ndarray, names: Sequence[str] = ()) -> bool:
    """Numbers are grey levels in grey palettes, which optimisers reorder, and else indices."""
    entries = codes[index_of(codes) >= 0]
    indices = index_of(entries)
    if (shade_of(entries) >= COLOUR).any() and len(set(indices.tolist())) == len(entries):
        return True
    numbers = [parse_value(name) for name in names if name.isdigit()]
    return any(number in indices and number not in shade_of(codes) for number in numbers)


def _with_border_ignored(
    reading: MaskReading, masks: Sequence[MaskFacts], codes: np.ndarray
) -> MaskReading:
    """Pascal VOC's convention: 255 beside class numbers marks pixels that nobody labelled."""

    def beside_numbers(mask: MaskFacts) -> bool:
        found = mask.tally["code"]
        indexed = (index_of(found) >= 0) & reading.by_index
        numbers = np.where(indexed, index_of(found), shade_of(found))
        return bool(WHITE in numbers and ((numbers > 0) & (numbers < DARK)).any())

    if VOC_BORDER in shade_of(codes):
        by_number = (
            reading.by_index and (index_of(codes[shade_of(codes) == VOC_BORDER]) == WHITE).all()
        )
        border = str(WHITE) if by_number else shade_name(VOC_BORDER)
    elif any(map(beside_numbers, masks)):
        border = str(WHITE)
    else:
        return reading
    asked_for = reading.matches(codes, (border,)) & reading.matches(codes, reading.foreground)
    return reading if asked_for.any() else replace(reading, ignore=(border,))


def _refuse_guesswork(
    reading: MaskReading, masks: Sequence[MaskFacts], tally: np.ndarray, lossy: bool, truth: bool
) -> None:
    """Raise unless everything that is not black is plainly the foreground."""

    def classes(codes: np.ndarray) -> set[int]:
        return set(shade_of(codes[reading.classify(codes)[0]]).tolist())

    found = classes(tally["code"])
    if lossy and reading.threshold == 1:
        cause = "The masks are JPEG files of near-black values, which JPEG does not keep apart."
        raise _refusal(f"{cause} Export them again as PNG.", tally)
    if len(found) > FEW_CLASSES:
        # One colour for each species is still one class to a mask.
        single = sum(len(classes(mask.tally["code"])) <= 1 for mask in masks)
        if single < 0.95 * len(masks):
            raise _refusal(f"The masks hold {len(found)} classes besides the background.", tally)
    if not truth:
        return
    if not found:
        raise UserError(f"All {len(masks)} masks are empty. Check that they are the right files.")
    share = np.mean([foreground_share(mask, reading) for mask in masks])
    if share > 0.5:
        raise _refusal(
            f"{share:.0%} of the masks' area is not black, so they look inverted or have no black "
            "background.",
            tally,
        )


def _refusal(cause: str, tally: np.ndarray) -> UserError:
    """An error that lists the values, as --foreground takes them, with their shares."""
    by_index = _goes_by_index(tally["code"])
    shares: dict[str, float] = {}
    indices, shades = index_of(tally["code"]).tolist(), shade_of(tally["code"]).tolist()
    for index, shade, share in zip(
        indices, shades, tally["pixels"] / tally["pixels"].sum(), strict=True
    ):
        name = shade_name(shade)
        if by_index and index >= 0:
            name = f"{index} = {name}" if shade >= COLOUR else str(index)
        shares[name] = shares.get(name, 0) + share
    largest = set(sorted(shares, key=lambda name: -shares[name])[:40])
    listed = ", ".join(f"{name} ({share:.1%})" for name, share in shares.items() if name in largest)
    if len(shares) > len(largest):
        listed += f" and {len(shares) - len(largest)} rarer ones"
    return UserError(
        f"{cause} Their values and shares are {listed}. Say which to segment with "
        "--foreground V[,V..], and leave out unlabelled pixels with --ignore V[,V..]."
    )
