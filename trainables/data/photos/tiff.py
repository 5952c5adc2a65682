"""Decoding a TIFF with what its tags say: bands, palette, nodata and an internal mask."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image

from spaces.errors import cause_of
from trainables.data.photos.files import MAX_PIXELS, TOO_LARGE, UnreadableImage, damaged

MAX_SAMPLES = 4 * MAX_PIXELS
_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ORIENTATION, _GDAL_NODATA = 274, 42113
_PAGES_SEEN = 32  # Enough to pass a pyramid of overviews, each with its mask.
_COLOUR_MODES = {"SEPARATED": "CMYK", "YCBCR": "YCbCr"}

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # What matters is raised.


@dataclass(frozen=True)
class Raster:
    """An image as stored: Pillow's where that holds all of it, else height x width x bands."""

    pixels: Image.Image | np.ndarray
    size: tuple[int, int]  # Height and width, before any halving by a decoder.
    turn: int  # The EXIF orientation that `pixels` still need.
    lossy: bool = False
    nodata: float | None = None
    hidden: np.ndarray | None = None  # Where the file's own mask says that there is no data.
    has_alpha: bool = False  # In the last band of an array.
    white_is_zero: bool = False
    white: int | None = None  # The highest sample, where that is not the type's.


def is_tiff(file: IO[bytes]) -> bool:
    head = file.read(4)
    file.seek(0)
    return head in _SIGNATURES


def read_tiff(file: IO[bytes], path: Path) -> Raster:
    with _opened(file, path) as tiff:
        return _decoded(tiff, path)


def tiff_header(file: IO[bytes], path: Path) -> tuple[tuple[int, int], np.dtype, int]:
    """The height and width, the type of the samples, and the EXIF orientation."""
    with _opened(file, path) as tiff:
        page = tiff.pages.first
        return (page.imagelength, page.imagewidth), np.dtype(page.dtype), _turn(page)


def _turn(page: Any) -> int:
    turn = page.tags.valueof(_ORIENTATION, 1)
    return int(turn) if turn in range(1, 9) else 1


@contextmanager
def _opened(file: IO[bytes], path: Path) -> Iterator[Any]:
    import tifffile  # Slow to import, with its codecs.

    try:
        with tifffile.TiffFile(file, name=path.name) as tiff:
            yield tiff
    except (UnreadableImage, MemoryError):
        raise
    except Exception as error:  # Each codec has errors of its own, and so has a damaged tag.
        raise damaged(path, cause_of(error)) from None


def _decoded(tiff: Any, path: Path) -> Raster:
    page, *others = islice(tiff.pages, _PAGES_SEEN)
    size = page.imagelength, page.imagewidth
    alike = [other for other in others if (other.imagelength, other.imagewidth) == size]
    masks = [other for other in alike if other.is_mask]
    # ImageJ and OME write a page for each channel.
    channels = (tiff.is_imagej or tiff.is_ome) and tiff.series[0].axes == "CYX"
    source = tiff.series[0] if channels else page
    if size[0] * size[1] > MAX_PIXELS:
        raise UnreadableImage(path, TOO_LARGE)
    if source.size > MAX_SAMPLES:
        reason = f"has more than {MAX_SAMPLES:,} samples in all its bands, the limit."
        raise UnreadableImage(path, f"{reason} Keep three bands, or cut it into tiles.")
    if (len(alike) > len(masks) and not channels) or page.imagedepth > 1:
        raise UnreadableImage(path, "is a stack of pages. Save each as a file of its own.")
    ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
    if max(ends) > tiff.filehandle.size:
        raise damaged(path, "its pixels end early")

    pixels = source.asarray(maxworkers=1)
    pixels = np.moveaxis(pixels, 0, 2) if source.axes[0] in "SC" else pixels.reshape(*size, -1)
    if pixels.dtype == bool:
        pixels = pixels.view(np.uint8).clip(0, 1)
    photometric, is_jpeg = page.photometric.name, "JPEG" in page.compression.name
    if pixels.dtype.kind not in "uif" or "LAB" in photometric:
        raise UnreadableImage(path, "holds complex or Lab samples. Save it as grey or RGB.")
    picture: Image.Image | np.ndarray = pixels
    if photometric == "PALETTE" and pixels.dtype == np.uint8:
        picture = Image.fromarray(pixels[..., 0])
        colours = page.colormap.T[:256]
        picture.putpalette((colours >> 8 * (colours.max() > 255)).astype(np.uint8).tobytes())
    elif photometric == "SEPARATED" or (photometric == "YCBCR" and not is_jpeg):
        mode = _COLOUR_MODES[photometric]
        samples = pixels[..., : Image.getmodebands(mode)] >> 8 * (pixels.itemsize - 1)
        picture = Image.frombytes(mode, size[::-1], samples.astype(np.uint8).tobytes())
    nodata = page.tags.valueof(_GDAL_NODATA)
    # Writers call every further band an alpha band, so only that of grey or RGB is taken for one.
    colour_bands = 3 if photometric in ("RGB", "YCBCR") else 1
    return Raster(
        picture,
        size,
        _turn(page),
        lossy=is_jpeg,
        nodata=float(nodata.replace(",", ".")) if nodata else None,
        hidden=masks[0].asarray(maxworkers=1) == 0 if masks else None,
        has_alpha=pixels.shape[2] == colour_bands + 1 and any(page.extrasamples),
        white_is_zero=photometric == "MINISWHITE",
        white=2**page.bitspersample - 1 if page.bitspersample < 8 else None,
    )
