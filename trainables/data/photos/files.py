"""Finding image files, and opening one within the pixel limit."""

import os
import struct
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from spaces.errors import UserError

MAX_PIXELS = 100_000_000
JPEG_SUFFIXES = frozenset({".jpg", ".jpeg", ".jpe", ".jfif"})
SUFFIXES = JPEG_SUFFIXES | {
    ".png", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".ppm", ".pgm", ".pbm", ".pnm",
}  # fmt: skip
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "PPM")
_SYSTEM_NAMES = {"__macosx", "@eadir", "$recycle.bin", "__pycache__", "thumbs.db", "desktop.ini"}
_WARNING_FILTERS = threading.Lock()  # They belong to the process, not to a thread.


class UnreadableImage(UserError):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(path, reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.args[0]} {self.reason}"


def list_files(folder: Path) -> list[Path]:
    """Every file below `folder`, sorted, but for hidden ones and what systems leave behind."""
    found: list[Path] = []

    def visit(parent: Path, above: frozenset[Path]) -> None:
        if (real := parent.resolve()) in above:  # A link back up the tree.
            return
        with os.scandir(parent) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            if entry.name.startswith(".") or entry.name.lower() in _SYSTEM_NAMES:
                continue
            if entry.is_dir():
                visit(parent / entry.name, above | {real})
            else:
                found.append(parent / entry.name)

    if not folder.is_dir():
        raise UserError(f"{folder} {'is not a folder' if folder.exists() else 'does not exist'}.")
    visit(folder, frozenset())
    return found


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """The image, not yet decoded. A failure to decode it in the block names the cause."""
    too_large = f"has more than {MAX_PIXELS:,} pixels, the limit. Shrink it or cut it into tiles."
    with path.open("rb") as file:
        try:
            with _WARNING_FILTERS, warnings.catch_warnings(action="ignore"):
                image = Image.open(file, formats=_FORMATS)
            if image.width * image.height > MAX_PIXELS:
                raise UnreadableImage(path, too_large)
            if image.format == "TIFF" and _is_stack(image):
                raise UnreadableImage(path, "is a stack of pages. Save each as a file of its own.")
            yield image
        except Image.DecompressionBombError:
            raise UnreadableImage(path, too_large) from None
        except UnidentifiedImageError:
            file.seek(0)
            raise UnreadableImage(path, _not_an_image(file.read(64))) from None
        except (OSError, SyntaxError, ValueError, EOFError, struct.error) as error:
            reason = f"is truncated or damaged ({error}). Copy or download it again."
            raise UnreadableImage(path, reason) from None


def _is_stack(image: Image.Image) -> bool:
    """Whether a second page of the same size follows. A smaller one is only a preview."""
    if not getattr(image, "is_animated", False):
        return False
    size = image.size
    image.seek(1)
    same = image.size == size
    image.seek(0)
    return same


def _not_an_image(head: bytes) -> str:
    if head.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer, not an image. Run `git lfs install` and `git lfs pull`."
    if not head:
        return "is an empty file. Copy or download it again."
    return f"is damaged, or not an image in a known format ({', '.join(_FORMATS)})."


def orientation_of(image: Image.Image) -> int:
    """The EXIF orientation, 1 to 8. Pillow applies a TIFF's while it decodes, and then drops it."""
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    return int(orientation) if orientation is not None and orientation in range(1, 9) else 1


def apply_orientation(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Stored pixels as they are shown under an EXIF orientation."""
    if orientation >= 5:
        pixels = cv2.transpose(pixels)
    flip = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
    return pixels if flip is None else cv2.flip(pixels, flip)
