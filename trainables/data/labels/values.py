"""One code for a mask's pixel whatever the file's mode, and the names that users give to codes.

The low half of a code is its shade: a grey level, or COLOUR plus 0xRRGGBB. The high half is the
palette index plus one, or zero in a file with no palette, and the flag WHITE_IS_ZERO.

Beside its code a value may have a label: the name that the data gives it.
"""

import re

import numpy as np
from PIL import ImageColor

from spaces.errors import UserError

COLOUR = 1 << 31
WHITE = 255
VOC_BORDER = COLOUR | 0xE0E0C0
NO_VALUE = COLOUR - 1  # The shade of what has only a label: a drawn class, NaN or a negative value.
WHITE_IS_ZERO = 1 << 48  # A TIFF's grey level is as stored, and a viewer shows it inverted.

ALL, NONE, NODATA = "all", "none", "nodata"
BACKGROUND_LABELS = frozenset({"background", "_background_", "__background__", "_background", "bg"})
IGNORED_LABELS = frozenset({NODATA, "ignore", "_ignore_", "__ignore__"})


def shade_of(codes: np.ndarray) -> np.ndarray:
    return codes & 0xFFFFFFFF


def index_of(codes: np.ndarray) -> np.ndarray:
    """The palette index, or -1."""
    return (codes >> 32 & 0xFFF) - 1


def as_shown(codes: np.ndarray) -> np.ndarray:
    inverted = (codes >= WHITE_IS_ZERO) & (shade_of(codes) <= WHITE)
    return np.where(inverted, WHITE - shade_of(codes), codes)


def classes_in(label: str) -> set[str]:
    """The classes that a label names. Where drawn classes overlap, there are several."""
    return set(label.split(",")) - BACKGROUND_LABELS - IGNORED_LABELS - {""}


def with_index(shades: np.ndarray, indices: np.ndarray) -> np.ndarray:
    return shades | (indices.astype(np.int64) + 1) << 32


def from_rgb(rgb: np.ndarray) -> np.ndarray:
    red, green, blue = rgb.astype(np.int64).T
    return np.where((red == green) & (red == blue), red, COLOUR | red << 16 | green << 8 | blue)


def to_rgb(codes: np.ndarray) -> np.ndarray:
    shades = shade_of(codes)[:, None]
    return np.where(shades >= COLOUR, shades >> [16, 8, 0] & 255, np.minimum(shades, WHITE))


def brightness(codes: np.ndarray) -> np.ndarray:
    """The strongest channel. By luma, dark blue would be all but black."""
    return to_rgb(codes).max(axis=1)


def shade_name(shade: int) -> str:
    return f"#{shade - COLOUR:06x}" if shade >= COLOUR else str(shade)


def is_value(name: str) -> bool:
    """Whether this is a number or a colour."""
    return _shade(name) is not None


def parse_value(name: str) -> int:
    """The shade that a user means by `5`, `#800000` or `white`."""
    if (shade := _shade(name)) is None:
        raise UserError(
            f"'{name}' is not a mask value. Give a number such as 5, or a colour such as '#800000'."
        )
    return shade


def _shade(name: str) -> int | None:
    if re.fullmatch(r"[0-9]{1,9}", name):
        return WHITE if int(name) == 65535 else int(name)
    try:
        return int(from_rgb(np.array([ImageColor.getrgb(name)[:3]]))[0])
    except ValueError:
        return None
