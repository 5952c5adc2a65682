"""The code of each value in a mask image, whatever the file's mode."""

import numpy as np
from PIL import Image

from trainables.data.labels.values import NO_VALUE, NODATA, WHITE, from_rgb, with_index

CUT_OUT = "A cut-out of the photo is read by its alpha channel"
_FEW_OBJECTS = 4096
_FEW_COLOURS = 16  # No more are painted by hand.


def numbers_of(band: Image.Image) -> np.ndarray:
    """One number for each pixel: its level, its palette index or its packed colour."""
    if band.mode == "RGB":
        return np.frombuffer(band.tobytes("raw", "RGBX"), np.uint32)
    if len(band.getbands()) > 1:
        return np.frombuffer(band.convert("RGBA").tobytes(), np.uint32)
    return np.asarray(band.convert("L") if band.mode == "1" else band).ravel()


def image_codes(image: Image.Image, numbers: np.ndarray, cut_out: bool) -> np.ndarray:
    if image.mode in ("1", "L"):
        return numbers.astype(np.int64)
    rgba = _colours(image, numbers)
    if cut_out:
        return rgba[:, 3].astype(np.int64)
    if image.mode != "P":
        return from_rgb(rgba[:, :3]) if image.mode == "RGB" else _visible_shades(rgba)
    shades = _visible_shades(rgba)
    if len(shades) > 1 and not shades.any():  # Indices saved with no palette to speak of.
        shades = numbers.astype(np.int64)
    return with_index(shades, numbers)


def is_cut_out(
    image: Image.Image, numbers: np.ndarray, which: np.ndarray, lengths: np.ndarray
) -> bool:
    """Whether a transparent image holds a photo's colours, which name no classes."""
    if len(numbers) < 4 or not image.has_transparency_data:
        return False
    rgba = _colours(image, numbers)
    alpha, shades = rgba[:, 3], from_rgb(rgba[:, :3])
    if alpha.min() > 0 or alpha.max() == 0:
        return False
    if len(np.unique(shades[alpha == 0])) > _FEW_COLOURS:
        return True
    shown = alpha > alpha.max() // 2
    places = np.unique(shades[shown], return_inverse=True)[1]
    areas = np.sort(np.bincount(places, np.bincount(which, lengths)[shown]))
    many = len(areas) > _FEW_COLOURS and areas[-_FEW_COLOURS // 2 :].sum() < 0.75 * areas.sum()
    return bool(many or 2 < len(areas) > areas.sum() / 4)


def array_codes(
    values: np.ndarray, nodata: float | None, white: int | None, first_release: bool
) -> tuple[np.ndarray, list[str]]:
    """The codes of grey values of any type, and labels for those that are no levels."""
    with np.errstate(over="ignore"):  # The tag may be past what float32 holds.
        missing = ~np.isfinite(values) | (nodata is not None and values == nodata)
    odd = ~missing & ((values <= -0.5) | (values.astype(float) >= NO_VALUE))
    plain = ~missing & ~odd
    codes = np.full(len(values), NO_VALUE)
    if plain.any():
        codes[plain] = _grey_codes(values[plain].astype(float).clip(0), white, first_release)
    if nodata is not None and 0 <= nodata <= 65535 and nodata.is_integer():
        codes[values == nodata] = WHITE if nodata == 65535 else nodata
    labels = np.where(missing, NODATA, "").tolist()
    for place in np.flatnonzero(odd):
        labels[place] = f"{values[place]:.12g}"
    return codes, labels


def _grey_codes(levels: np.ndarray, white: int | None, first_release: bool) -> np.ndarray:
    """`levels` are distinct and rise."""
    top = levels[-1]
    if white == 1 or (top <= 1 and (levels % 1).any()):  # One bit, or coverage as floats.
        levels = levels * 255
    elif 49152 <= top <= 65535:  # 16-bit white.
        # Beside it, class and object numbers stay.
        numbered = not first_release and (levels[:-1] < max(_FEW_OBJECTS, 2 * len(levels))).all()
        levels = np.where((levels < 32) | (numbered & (levels < top)), levels, levels / 257)
    return np.rint(levels).astype(np.int64)


def _colours(image: Image.Image, numbers: np.ndarray) -> np.ndarray:
    if image.mode != "P":
        return numbers.view(np.uint8).reshape(-1, 4)
    swatch = image.crop((0, 0, len(numbers), 1))  # A copy that keeps palette and transparency.
    swatch.frombytes(numbers.tobytes())
    return np.asarray(swatch.convert("RGBA"))[0]


def _visible_shades(rgba: np.ndarray) -> np.ndarray:
    """What is painted on a transparent ground is laid over black."""
    rgb, alpha = rgba[:, :3], rgba[:, 3].astype(np.int64)
    if alpha.min() == alpha.max():
        return from_rgb(rgb if alpha.any() or len(rgb) > 1 else 0 * rgb)
    if not rgb[alpha > 0].any():  # Black strokes: the mask is in the alpha channel.
        return alpha
    return from_rgb(np.ceil(rgb * alpha[:, None] / 255))
