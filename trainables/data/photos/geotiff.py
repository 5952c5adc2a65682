"""Reading a georeferenced or huge TIFF window by window, and writing others on its grid."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from spaces.errors import cause_of
from trainables.data.photos.decoding import rgb_of
from trainables.data.photos.files import MAX_PIXELS, UnreadableImage, damaged
from trainables.data.photos.intensity import Ranges, extent_of, ranges_of
from trainables.data.photos.tiff import Raster
from trainables.data.photos.windows import Shape, Window

BLOCK = 256  # The side of the tiles that are written.
_CACHE_BYTES = 2**26  # By default GDAL keeps blocks until they fill a twentieth of the memory.
_SAMPLED_SIDE = 512

# Takes a window, its grey or RGB pixels, and where those are data.
Writer = Callable[[Window, np.ndarray, np.ndarray], None]


class Mosaic:
    """An open TIFF, as it is stored."""

    def __init__(self, path: Path, dataset: Any) -> None:
        self.path, self._dataset = path, dataset
        self.shape: Shape = dataset.shape
        self.samples = np.dtype(dataset.dtypes[0])
        self._has_alpha = dataset.count > 1 and dataset.colorinterp[-1].name == "alpha"
        self._bands = [1, 2, 3] if dataset.count - self._has_alpha >= 3 else [1]
        points, their_crs = dataset.gcps
        place = {
            "crs": dataset.crs or their_crs,
            "transform": None if dataset.transform.is_identity else dataset.transform,
            "gcps": points or None,
            "rpcs": dataset.rpcs,
        }
        self.place = {key: value for key, value in place.items() if value is not None}

    def read(self, window: Window, intensity: Ranges | None) -> np.ndarray:
        """8-bit RGB, as `read_photo` gives it."""
        with self._decoding():
            pixels = np.moveaxis(self._dataset.read(self._bands, window=_spans(window)), 0, 2)
        if self._dataset.colorinterp[0].name == "palette":
            colours = self._dataset.colormap(1)
            return np.array([colours[n][:3] for n in range(len(colours))], np.uint8)[pixels[..., 0]]
        hidden = None if self.samples == np.uint8 else ~self.has_data(window)
        return rgb_of(Raster(pixels, pixels.shape[:2], 1, hidden=hidden), intensity)

    def has_data(self, window: Window, sampled: Shape | None = None) -> np.ndarray:
        """False under the nodata value, NaN, the file's own mask or an alpha of 0."""
        dataset, part = self._dataset, {"window": _spans(window), "out_shape": sampled}
        with self._decoding():
            has_data = dataset.read_masks(self._bands, **part).any(axis=0)
            if self._has_alpha:  # GDAL overlooks it beside a nodata value, or after five bands.
                has_data &= dataset.read(dataset.count, **part) > 0
            if self.samples.kind == "f":
                has_data &= ~np.isnan(dataset.read(self._bands, **part)).all(axis=0)
        return has_data

    def ranges(self) -> Ranges:
        """Black and white, from a sample of the whole."""
        height, width = self.shape
        sampled = min(height, _SAMPLED_SIDE), min(width, _SAMPLED_SIDE)
        has_data = self.has_data((slice(0, height), slice(0, width)), sampled)
        with self._decoding():
            samples = np.moveaxis(self._dataset.read(self._bands, out_shape=sampled), 0, 2)
        return ranges_of([extent_of(samples, ~has_data)])

    @contextmanager
    def writing(self, path: Path, bands: int) -> Iterator[Writer]:
        """A TIFF of this one's size and place. Grey is lossless, and RGB is JPEG."""
        import rasterio

        layout = {"tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK, "bigtiff": "if_safer"}
        layout |= {"height": self.shape[0], "width": self.shape[1], "count": bands}
        layout |= {"dtype": "uint8", "compress": "deflate" if bands == 1 else "jpeg"}
        with (
            rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True, GDAL_PAM_ENABLED=False),
            rasterio.open(path.absolute(), "w", "GTiff", **layout, **self.place) as file,
        ):

            def write(window: Window, pixels: np.ndarray, has_data: np.ndarray) -> None:
                file.write(np.atleast_3d(pixels).transpose(2, 0, 1), window=_spans(window))
                file.write_mask(has_data, window=_spans(window))

            yield write

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise damaged(self.path, cause_of(error.__cause__ or error).rstrip(".")) from None


def mosaic_shape(path: Path) -> Shape | None:
    """The shape of a TIFF that has a place on earth or is too large for a photo, and else None."""
    if path.suffix.lower() not in (".tif", ".tiff"):
        return None
    try:
        with open_mosaic(path) as mosaic:
            return mosaic.shape if mosaic.place or math.prod(mosaic.shape) > MAX_PIXELS else None
    except UnreadableImage:  # Decoding it as a photo tells why.
        return None


@contextmanager
def open_mosaic(path: Path) -> Iterator[Mosaic]:
    import rasterio  # Slow to import.

    with (
        rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES),
        warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning),
    ):
        try:
            # GDAL goes by a file's content, and other drivers follow the addresses in it.
            dataset = rasterio.open(path.absolute(), driver="GTiff")
        except OSError as error:
            raise damaged(path, cause_of(error)) from None
        with dataset:
            if "complex" in dataset.dtypes[0]:
                raise UnreadableImage(path, "holds complex samples. Save it as grey or RGB.")
            yield Mosaic(path, dataset)


def _spans(window: Window) -> tuple[tuple[int, int], ...]:
    return tuple((part.start, part.stop) for part in window)
