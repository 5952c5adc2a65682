"""Telling JPEG noise and anti-aliased edges from classes."""

from collections.abc import Sequence

import numpy as np

from trainables.data.labels.values import COLOUR, WHITE, brightness, from_rgb, to_rgb

DARK = 32  # Below this lie class numbers and JPEG noise, never a painted colour.
_FEW_CLASSES = 4  # More colours that fill areas are classes, whatever lies between them.
_APART = 64  # Two painted colours differ by this much in some channel.
_NEAR_WHITE = 192  # What a thin white stroke reaches somewhere.
_MANY = 40  # More values than a set of painted classes has.


def clean_shades(
    histogram: np.ndarray, lossy: bool, named: Sequence[int], numbered_objects: bool = False
) -> list[int]:
    """The shades that blurred masks had before the blur, black first; none for sharp masks.

    `histogram` is the data set's, by shade. Blur shows as values that fill no area and mostly lie
    next to a brighter one. A class fills an area or, when thin, stands out from both its sides.
    Where there may be `numbered_objects`, which often touch, it takes more to show blur.
    """
    level = brightness(histogram["code"])
    if level.max() < DARK or not (lossy or len(histogram) > 2):
        return []
    painted = painted_shades(histogram)
    if not lossy and _are_classes(histogram, painted, named, numbered_objects):
        return []
    rgb = to_rgb(np.array(painted))
    rgb = np.where(rgb < 16, 0, np.where(rgb > 239, WHITE, rgb))
    clean = [0, *from_rgb(rgb).tolist()]
    for shade in named:
        apart = _distance(shade, np.array(clean))
        if apart.argmin() > 0 and apart.min() < DARK:
            clean[apart.argmin()] = shade  # The user's exact value, for the estimate near it.
        elif apart.min() >= _APART and _distance(shade, histogram["code"]).min() < DARK:
            clean.append(shade)  # A colour too thin to fill an area.
    return clean


def _are_classes(
    histogram: np.ndarray, painted: list[int], named: Sequence[int], numbered_objects: bool
) -> bool:
    """Whether the values of lossless masks that lie between the `painted` ones were meant."""
    codes, pixels, level = histogram["code"], histogram["pixels"], brightness(histogram["code"])
    between = histogram[~np.isin(codes, [0, *painted])]
    if not ((level >= DARK) & (level < WHITE)).any():  # Class numbers and a 255.
        return True
    if ((codes > WHITE) & (codes < COLOUR)).any() or len(painted) > _FEW_CLASSES:
        return True
    if (len(painted) > 1 or np.isin(named, between["code"]).any()) and len(codes) <= _MANY:
        return True
    if len(between) == 1 and _distance(painted[0], between["code"])[0] >= DARK:  # An outline.
        return True
    # Blur leaves the painted value the commonest by far, unless every stroke is thin. JPEG leaves
    # more of its dim, coloured noise than of anything else.
    bright = pixels[(level >= DARK) & ~(numbered_objects & np.isin(codes, named))]
    stands_out = bright.max(initial=0) > 0.1 * bright.sum()
    noisy = pixels[(level < DARK) & (codes >= COLOUR)].sum() > bright.sum()
    if not (stands_out or noisy) and (numbered_objects or codes.max() < _NEAR_WHITE):
        return True
    on_rims = between["rim"].sum() / max(between["pixels"].sum(), 1)
    return bool(on_rims <= (2 / 3 if numbered_objects else 1 / 3))


def painted_shades(histogram: np.ndarray) -> list[int]:
    """The centre of each cluster of colours that fills areas."""
    bright = histogram[brightness(histogram["code"]) >= DARK]
    if not len(bright):
        return []
    rgb = to_rgb(bright["code"])
    flat, enough = bright["flat"].copy(), 0.02 * bright["pixels"].sum()
    shades = []
    while flat.sum() > enough:
        centre = flat.argmax()
        cluster = abs(rgb - rgb[centre]).max(axis=1) < _APART
        if flat[cluster].sum() > enough:
            shades.append(int(bright["code"][centre]))
        flat[cluster] = 0
    if shades:
        return shades
    # Nothing but thin strokes, whose true colour shows at their brightest.
    level = rgb.max(axis=1)
    if level.max() >= _NEAR_WHITE and (rgb.min(axis=1) == level).all():
        return [WHITE]
    near_top = level >= 0.75 * level.max()
    return [int(bright["code"][np.argmax(bright["pixels"] * near_top)])]


def _distance(shade: int, codes: np.ndarray) -> np.ndarray:
    return abs(to_rgb(codes) - to_rgb(np.array([shade]))).max(axis=1)
