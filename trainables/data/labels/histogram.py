"""The values in a data set's masks, added up and put into words."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trainables.data.labels.run_lengths import COUNTS, HISTOGRAM, RunLengths
from trainables.data.labels.values import (
    COLOUR,
    NO_VALUE,
    index_of,
    parse_value,
    shade_name,
    shade_of,
)

# The commonest values that are kept of one mask. Past these, colours are noise.
_KEPT_LOSSY, _KEPT_COLOURS, _KEPT_NUMBERS = 256, 4096, 2**17


@dataclass(frozen=True)
class MaskFacts:
    size: tuple[int, int]
    orientation: int
    lossy: bool
    histogram: np.ndarray
    labels: tuple[str, ...] = ()  # For each row of the histogram, if any row has one.
    remarks: tuple[str, ...] = ()

    @property
    def codes(self) -> np.ndarray:
        return self.histogram["code"]

    def each_label(self) -> tuple[str, ...]:
        return self.labels or ("",) * len(self.histogram)


def mask_facts(runs: RunLengths) -> MaskFacts:
    histogram, labels = runs.histogram(), runs.labels
    if len(histogram) > _KEPT_LOSSY:
        most = _KEPT_COLOURS if (shade_of(runs.codes) >= COLOUR).any() else _KEPT_NUMBERS
        kept = np.argsort(-histogram["pixels"], kind="stable")[
            : _KEPT_LOSSY if runs.lossy else most
        ]
        histogram, labels = histogram[kept], labels and tuple(labels[place] for place in kept)
    size = runs.shape[::-1] if runs.orientation >= 5 else runs.shape
    return MaskFacts(size, runs.orientation, runs.lossy, histogram, labels, runs.remarks)


def merged(masks: Sequence[MaskFacts]) -> MaskFacts:
    """All the masks as one, with a row for each code under each label."""
    rows = np.frombuffer(b"".join(mask.histogram.tobytes() for mask in masks), HISTOGRAM)
    lossy = any(mask.lossy and mask.codes.any() for mask in masks)
    if not any(mask.labels for mask in masks):
        return MaskFacts((0, 0), 1, lossy, recoded(rows, rows["code"]))
    places = defaultdict(list)
    for place, label in enumerate(label for mask in masks for label in mask.each_label()):
        places[label].append(place)
    parts = {label: recoded(rows[held], rows["code"][held]) for label, held in places.items()}
    labels = tuple(label for label, part in parts.items() for _ in part)
    return MaskFacts((0, 0), 1, lossy, np.concatenate(list(parts.values())), labels)


def recoded(histogram: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """`histogram` under new codes, with one row for each."""
    distinct, place = np.unique(codes, return_inverse=True)
    result = np.zeros(len(distinct), HISTOGRAM)
    result["code"] = distinct
    for name in COUNTS:
        result[name] = np.bincount(place, histogram[name])
    return result


def uses_palette_indices(codes: np.ndarray, names: Sequence[str] = ()) -> bool:
    """Numbers are grey levels in grey palettes, which optimisers reorder, and else indices."""
    entries = np.unique(codes[index_of(codes) >= 0])
    indices = index_of(entries)
    if (shade_of(entries) >= COLOUR).any() and len(set(indices.tolist())) == len(entries):
        return True
    numbers = [parse_value(name) for name in names if name.isdigit()]
    return any(number in indices and number not in shade_of(codes) for number in numbers)


def value_shares(masks: MaskFacts) -> dict[str, tuple[str, float]]:
    """Under each value as --foreground takes it: how it is listed, and its share of the pixels."""
    by_index = uses_palette_indices(masks.codes)
    indices, shades = index_of(masks.codes).tolist(), shade_of(masks.codes).tolist()
    fractions = masks.histogram["pixels"] / masks.histogram["pixels"].sum()
    shares: dict[str, float] = defaultdict(float)
    titles: dict[str, dict[str, None]] = defaultdict(dict)
    rows = zip(indices, shades, fractions, masks.each_label(), strict=True)
    for index, shade, share, label in rows:
        value = title = shade_name(shade)
        if by_index and index >= 0:
            value = str(index)
            title = f"{index} = {title}" if shade >= COLOUR and not label else value
        for name in label.split(",") if label else [value]:
            shares[name] += share
            titles[name] |= {title: None} if shade != NO_VALUE else {}
    listed = {}
    for name, share in shares.items():
        values = " or ".join(list(titles[name])[:3])
        is_value = values.partition(" ")[0] == name
        listed[name] = (values if is_value else f"{values} = {name}".removeprefix(" = "), share)
    return listed


def values_and_shares(masks: MaskFacts, most: int = 40) -> str:
    """The commonest values, each with its name and its share of the pixels."""
    shares = value_shares(masks)
    largest = set(sorted(shares, key=lambda name: -shares[name][1])[:most])
    listed = ", ".join(
        f"{title} ({share:.1%})" if share >= 0.0005 else f"{title} (under 0.1%)"
        for name, (title, share) in shares.items()
        if name in largest
    )
    return listed + (f" and {len(shares) - most:,} rarer ones" if len(shares) > most else "")
