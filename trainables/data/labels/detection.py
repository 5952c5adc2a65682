"""Deciding how a data set's masks are read, as a whole, and reading one."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from spaces.data_options import Values, value_names
from spaces.errors import UserError
from trainables.data.labels.blur import clean_shades
from trainables.data.labels.histogram import (
    MaskFacts,
    mask_facts,
    merged,
    recoded,
    uses_palette_indices,
)
from trainables.data.labels.mask_files import read_run_lengths
from trainables.data.labels.questions import Questions
from trainables.data.labels.reading import MaskReading, nearest
from trainables.data.labels.values import (
    ALL,
    IGNORED_LABELS,
    NODATA,
    NONE,
    VOC_BORDER,
    WHITE,
    WHITE_IS_ZERO,
    as_shown,
    brightness,
    classes_in,
    index_of,
    is_value,
    parse_value,
    shade_name,
    shade_of,
)
from trainables.data.pairs import FIRST_RELEASE, PLAIN, MaskForm, class_name


def read_mask(
    path: Path, reading: MaskReading, form: MaskForm = PLAIN
) -> tuple[np.ndarray, np.ndarray | None]:
    """The foreground, and the ignored pixels if there are any, as booleans."""
    runs = read_run_lengths(path, form if reading.version > 1 else FIRST_RELEASE)
    foreground, ignored = reading.classify(runs)
    return runs.paint(foreground) > 0, runs.paint(ignored) > 0 if ignored.any() else None


def decide_reading(
    paths: Iterable[Path], foreground: Values = None, ignore: Values = None, truth: bool = True
) -> MaskReading:
    """The reading of these masks. Unless they are `truth`, they may be empty or mostly white."""
    return reading_of(
        [mask_facts(read_run_lengths(path)) for path in paths], foreground, ignore, truth
    )


def reading_of(
    masks: Sequence[MaskFacts],
    foreground: Values,
    ignore: Values,
    truth: bool = True,
    command: Sequence[str] = (),
) -> MaskReading:
    """`command` is the one to repeat, with more options, where the masks leave a question."""
    stored = merged(masks)
    labels = {name for label in stored.labels for name in label.split(",")} - {""}
    wanted = _checked("--foreground", foreground, ALL, labels)
    unwanted = _checked("--ignore", ignore, NONE, labels)
    if both := set(wanted) & set(unwanted):
        raise UserError(f"{', '.join(sorted(both))} is in both --foreground and --ignore.")
    reading = MaskReading(wanted, tuple(name for name in unwanted if name != NONE))
    given = reading.chosen + reading.ignore
    names = tuple(name for name in given if name in labels or not is_value(name))
    values = [name for name in given if name not in names]
    reading = replace(reading, names=names, white_is_zero=_polarity(stored, values))

    listed = stored
    if reading.white_is_zero == "shown":
        listed = _with_codes(stored, as_shown(stored.codes))
    if clean := _clean_shades(listed, reading, values):
        reading = _for_blurred(reading, clean, truth)
        listed = _by_clean_shades(listed, clean)
    else:
        reading = replace(reading, by_index=uses_palette_indices(listed.codes, values))
    marked = _marked_to_ignore(reading, listed, with_border=not (clean or reading.ignore))
    if NONE in unwanted:
        reading = replace(reading, ignores_none=bool(marked))
    else:
        names += tuple(name for name in marked if name in labels)
        reading = replace(reading, ignore=reading.ignore + marked, names=names)
    if not (reading.chosen or reading.ignore):  # Numbers play no part, nor does the files' form.
        reading = replace(reading, by_index=False)
    Questions(reading, masks, stored, listed, clean, command).ask(truth)
    return reading


def foreground_share(mask: MaskFacts, reading: MaskReading) -> float:
    pixels = mask.histogram["pixels"]
    return float(pixels @ reading.classify(mask)[0] / pixels.sum())


def unnamed_values(mask: MaskFacts, reading: MaskReading) -> list[str]:
    """Those that count as background, though they are not black and the data does not say so."""
    foreground, ignored = reading.classify(mask)
    rows = ~foreground & ~ignored & (np.array(mask.each_label()) == "") & (shade_of(mask.codes) > 0)
    return list(map(shade_name, reading.numbers(mask.codes[rows]).tolist()))


def _checked(flag: str, values: Values, word: str, labels: set[str]) -> tuple[str, ...]:
    names = tuple(map(class_name, value_names(values)))
    if word in names and len(names) > 1:
        raise UserError(f"{flag} {word} goes alone, not with other values.")
    if len(names) == 3 and all(name.isdigit() and name not in labels for name in names):
        shades = list(map(parse_value, filter(is_value, names)))
        if len(set(shades)) == 2 and max(shades) <= WHITE:
            raise UserError(
                f"{flag} {','.join(names)} is a list of three values. For one colour, write "
                f"{flag} '#{bytes(shades).hex()}'."
            )
    return tuple(dict.fromkeys(names))


def _polarity(masks: MaskFacts, values: list[str]) -> str:
    """Fiji stores strokes as 255 and shows them black; a scanner stores white strokes as 0.

    So numbers mean whichever of the two leaves most pixels 0, and a colour means what is shown.
    """
    rows = masks.histogram[masks.codes >= WHITE_IS_ZERO]
    if not len(rows):
        return ""
    mostly_set = np.average(brightness(rows["code"]) > WHITE // 2, weights=rows["pixels"]) > 0.5
    corners_set = np.average(brightness(rows["code"]) > WHITE // 2, weights=rows["corners"]) > 0.5
    return (
        "shown" if (mostly_set and corners_set) or not all(map(str.isdigit, values)) else "stored"
    )


def _with_codes(masks: MaskFacts, codes: np.ndarray) -> MaskFacts:
    histogram = masks.histogram.copy()
    histogram["code"] = codes
    return replace(masks, histogram=histogram)


def _clean_shades(masks: MaskFacts, reading: MaskReading, values: list[str]) -> list[int]:
    """What the data names is no blur."""
    if any(map(classes_in, masks.labels)):
        return []
    rows = masks.histogram[(np.array(masks.each_label()) == "") | (shade_of(masks.codes) == 0)]
    if not len(rows):
        return []
    shades = recoded(rows, shade_of(rows["code"]))
    named = list(map(parse_value, values))
    return clean_shades(shades, masks.lossy, named, reading.foreground == (ALL,))


def _by_clean_shades(masks: MaskFacts, clean: list[int]) -> MaskFacts:
    plain = np.array(masks.each_label()) == ""
    codes = np.where(plain, nearest(masks.codes, np.array(clean)), masks.codes)
    return merged([_with_codes(masks, codes)])


def _for_blurred(reading: MaskReading, clean: list[int], truth: bool) -> MaskReading:
    if not reading.chosen:
        # The levels of a prediction are degrees of belief in one class, not several classes.
        levels = brightness(np.array(clean[1:])).tolist()
        reading = replace(reading, threshold=((min if truth else max)(levels) + 1) // 2)
    if reading.chosen or reading.ignore:
        reading = replace(reading, clean_values=tuple(map(shade_name, clean)))
    return reading


def _marked_to_ignore(reading: MaskReading, masks: MaskFacts, with_border: bool) -> tuple[str, ...]:
    """What the data itself says is unlabelled, less what the options already speak of."""
    codes, labels, pixels = masks.codes, np.array(masks.each_label()), masks.histogram["pixels"]
    marked = {
        name: np.array([name in label.split(",") for label in labels])
        for name in sorted(IGNORED_LABELS)
    }
    if with_border and (border := (shade_of(codes) == VOC_BORDER) & (labels == "")).any():
        by_number = reading.by_index and (index_of(codes[border]) == WHITE).all()
        marked[str(WHITE) if by_number else shade_name(VOC_BORDER)] = border
    # GIS tools tag the 0 of a plain mask as nodata. Then most of the background is that 0.
    zero = marked[NODATA] & (shade_of(codes) == 0)
    background = ~reading.classify(masks)[0] & ~marked[NODATA]
    if pixels[zero].sum() > pixels[background].sum():
        del marked[NODATA]
    spoken_of = reading.matches(codes, masks.labels, reading.chosen + reading.ignore)
    return tuple(name for name, rows in marked.items() if rows.any() and not spoken_of[rows].all())
