"""`predict` on videos and mosaics of two sizes, whose peak memory should be the same."""

from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
import rasterio

from benchmarks.clips import camera_move, write_video
from benchmarks.parts.predict import SMALL, predicting, saved_model
from benchmarks.parts.timing import Timing, alone
from trainables.data.demo import draw_tree
from trainables.data.photos.windows import windows_of

TILE = 1024


def measure(folder: Path) -> Iterator[Timing]:
    model, out = saved_model(SMALL, folder), folder / "out"
    photo = cv2.resize(draw_tree(512, np.random.default_rng(0))[0], (2 * TILE, 2 * TILE))
    for size, frames, smooth in (
        ((640, 360), 100, True),
        ((640, 360), 1000, True),
        ((1920, 1080), 30, False),
        ((1920, 1080), 30, True),
    ):
        shots = list(camera_move(photo.shape, size, 25).filmed(photo))
        path = write_video(folder / "clip.mp4", islice(cycle(shots + shots[::-1]), frames))
        seconds, peak = alone(partial(predicting, model, path, out, smooth=smooth))
        label = f"Twig, {frames:,} frames of {size[0]}x{size[1]}"
        yield Timing("predict --smooth" if smooth else "predict", label, seconds, peak_mb=peak)
    for side in (6325, 20_000):
        write_mosaic(path := folder / "mosaic.tif", photo[::2, ::2], side)
        seconds, peak = alone(partial(predicting, model, path, out))
        yield Timing("predict", f"Twig, a GeoTIFF of {side**2 / 1e6:.0f} MP", seconds, peak_mb=peak)


def write_mosaic(path: Path, tile: np.ndarray, side: int) -> None:
    place = {"crs": "EPSG:32759", "transform": rasterio.Affine(0.02, 0, 6e5, 0, -0.02, 5e6)}
    layout = {"dtype": "uint8", "tiled": True, "compress": "jpeg", "photometric": "ycbcr"}
    with rasterio.open(path, "w", "GTiff", side, side, 3, **place, **layout) as file:
        for rows, columns in windows_of((side, side), TILE):
            pixels = tile[: rows.stop - rows.start, : columns.stop - columns.start]
            window = rasterio.windows.Window.from_slices(rows, columns)
            file.write(pixels.transpose(2, 0, 1), window=window)
