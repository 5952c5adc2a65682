"""Finding image files, and opening one within the pixel limit."""

import base64
import io
import os
import struct
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import cv2
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, UnidentifiedImageError

from spaces.errors import UserError
from trainables.data.text_files import UnreadableFile, read_json

MAX_PIXELS = 100_000_000
TOO_LARGE = f"has more than {MAX_PIXELS:,} pixels, the limit. Shrink it or cut it into tiles."
JPEG_SUFFIXES = frozenset({".jpg", ".jpeg", ".jpe", ".jfif"})
PHONE_SUFFIXES = frozenset({".heic", ".heif", ".hif", ".avif"})
SUFFIXES = JPEG_SUFFIXES | PHONE_SUFFIXES | {
    ".png", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".ppm", ".pgm", ".pbm", ".pnm",
}  # fmt: skip
FORMAT_NAMES = "JPEG, PNG, TIFF, HEIC, AVIF, BMP, GIF, WebP or PPM"
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "PPM", "AVIF", "HEIF")
_SYSTEM_NAMES = {"__macosx", "@eadir", "$recycle.bin", "__pycache__", "thumbs.db", "desktop.ini"}
_WARNING_FILTERS = threading.Lock()  # They belong to the process, not to a thread.

pillow_heif.register_heif_opener()


class UnreadableImage(UnreadableFile):
    """A photo or a mask that cannot be decoded."""


def damaged(path: Path, cause: object) -> UnreadableImage:
    return UnreadableImage(path, f"is truncated or damaged ({cause}). Copy or download it again.")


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


def converted_originals(files: Sequence[Path]) -> set[Path]:
    """HEIC and AVIF photos that have a JPEG of the same name beside them."""
    originals = [path for path in files if path.suffix.lower() in PHONE_SUFFIXES]
    if not originals:
        return set()
    jpegs = {path.with_suffix("") for path in files if path.suffix.lower() in JPEG_SUFFIXES}
    return {path for path in originals if path.with_suffix("") in jpegs}


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """The image, not yet decoded. A failure to decode it in the block names the cause."""
    with open_bytes(path) as file:
        yield pillow_image(file, path)


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """An image file, or the photo in a LabelMe file. Errors in the block get their cause."""
    with _embedded_photo(path) if path.suffix.lower() == ".json" else path.open("rb") as file:
        try:
            yield file
        except Image.DecompressionBombError:
            raise UnreadableImage(path, TOO_LARGE) from None
        except UnidentifiedImageError:
            file.seek(0)
            raise UnreadableImage(path, _not_an_image(file.read(64))) from None
        except (OSError, SyntaxError, ValueError, EOFError, RuntimeError, struct.error) as error:
            raise damaged(path, " ".join(str(error).split())) from None


def pillow_image(file: IO[bytes], path: Path) -> Image.Image:
    with _WARNING_FILTERS, warnings.catch_warnings(action="ignore"):
        image = Image.open(file, formats=_FORMATS)
    if image.width * image.height > MAX_PIXELS:
        raise UnreadableImage(path, TOO_LARGE)
    if image.format == "TIFF" and _is_stack(image):
        raise UnreadableImage(path, "is a stack of pages. Save each as a file of its own.")
    return image


def _embedded_photo(path: Path) -> IO[bytes]:
    try:
        return io.BytesIO(base64.b64decode(read_json(path)["imageData"]))
    except UnreadableFile as error:
        raise UnreadableImage(path, error.reason) from None
    except (KeyError, TypeError, ValueError):
        raise UnreadableImage(path, "holds no photo as base64 in imageData.") from None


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
    return f"is damaged, or not an image in a known format ({FORMAT_NAMES})."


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
