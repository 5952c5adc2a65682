"""The values in a data set's masks, added up and put into words."""

from collections.abc import Iterable, Sequence

import numpy as np

from trainables.data.labels.run_lengths import COUNTS, HISTOGRAM
from trainables.data.labels.values import COLOUR, index_of, parse_value, shade_name, shade_of


def merged(histograms: Iterable[np.ndarray]) -> np.ndarray:
    histogram = np.concatenate(list(histograms))
    return recoded(histogram, histogram["code"])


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
    entries = codes[index_of(codes) >= 0]
    indices = index_of(entries)
    if (shade_of(entries) >= COLOUR).any() and len(set(indices.tolist())) == len(entries):
        return True
    numbers = [parse_value(name) for name in names if name.isdigit()]
    return any(number in indices and number not in shade_of(codes) for number in numbers)


def values_and_shares(histogram: np.ndarray, most: int = 40) -> str:
    """The commonest values, as --foreground takes them, each with its share of the pixels."""
    by_index = uses_palette_indices(histogram["code"])
    shares: dict[str, float] = {}
    indices, shades = index_of(histogram["code"]).tolist(), shade_of(histogram["code"]).tolist()
    fractions = histogram["pixels"] / histogram["pixels"].sum()
    for index, shade, share in zip(indices, shades, fractions, strict=True):
        name = shade_name(shade)
        if by_index and index >= 0:
            name = f"{index} = {name}" if shade >= COLOUR else str(index)
        shares[name] = shares.get(name, 0) + share
    largest = set(sorted(shares, key=lambda name: -shares[name])[:most])
    listed = ", ".join(f"{name} ({share:.1%})" for name, share in shares.items() if name in largest)
    return listed + (f" and {len(shares) - most:,} rarer ones" if len(shares) > most else "")
