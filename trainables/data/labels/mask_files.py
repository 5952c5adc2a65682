"""Decoding a mask of any form to runs of coded values."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from trainables.data.annotations.canvas import BACKGROUND, Canvas
from trainables.data.annotations.coco import draw_coco
from trainables.data.annotations.labelme import draw_labelme
from trainables.data.annotations.matlab import read_mat
from trainables.data.annotations.supervisely import draw_supervisely
from trainables.data.annotations.yolo import draw_yolo
from trainables.data.labels.run_lengths import RunLengths, runs_of
from trainables.data.labels.shades import CUT_OUT, array_codes, image_codes, is_cut_out, numbers_of
from trainables.data.labels.values import (
    NO_VALUE,
    NODATA,
    WHITE_IS_ZERO,
    brightness,
    index_of,
    parse_value,
    shade_of,
)
from trainables.data.pairs import PLAIN, Legend, MaskForm
from trainables.data.photos.rasters import read_raster
from trainables.data.photos.tiff import Raster
from trainables.data.text_files import UnreadableFile

# These forms are drawn at the size of their photo, unless they state their own.
DRAWN: dict[str, Callable[[Path, MaskForm], Canvas]] = {
    "labelme": draw_labelme,
    "supervisely": draw_supervisely,
    "coco": draw_coco,
    "yolo": draw_yolo,
    "empty": lambda path, form: Canvas(path, form.size or (1, 1)),
}


def read_run_lengths(path: Path, form: MaskForm = PLAIN) -> RunLengths:
    runs = _read(path, form)
    for part in map(Path, form.parts):
        try:
            other = _read(part, form)
        except UnreadableFile as error:
            raise UnreadableFile(path, f"cannot be joined with {error}") from None
        if (other.shape, other.orientation) != (runs.shape, runs.orientation):
            raise UnreadableFile(path, f"cannot be joined with {part}, which has another size.")
        runs = _joined(runs, other)
    return runs


def _read(path: Path, form: MaskForm) -> RunLengths:
    if form.kind in DRAWN:
        return _of_canvas(DRAWN[form.kind](path, form))
    if form.kind == "mat":
        return _named(_of_mat(path, form.entry), form.legend)
    raster = read_raster(path, pillow_only=form.kind == "pillow")
    runs = _of_raster(raster, first_release=form.kind == "pillow")
    return runs if raster.lossy else _named(runs, form.legend)


def _of_canvas(canvas: Canvas) -> RunLengths:
    places, which, lengths = runs_of(canvas.size, lambda top, end: canvas.pixels[top:end].ravel())
    names = canvas.labels
    labels = tuple(names[place] for place in places)
    codes = np.where(places > 0, NO_VALUE, 0)
    remarks = tuple(sorted(canvas.remarks))
    return RunLengths(canvas.size, 1, False, codes, which, lengths, labels, remarks)


def _of_mat(path: Path, wanted: str) -> RunLengths:
    array, name, remark = read_mat(path, wanted)
    array = array.astype(np.uint8) if array.dtype == bool else array
    runs = _of_raster(Raster(array[..., None], array.shape, 1))
    if name == "Segmentation" and runs.codes.min() >= 1:  # Berkeley's regions count from 1.
        runs = _named(runs, (("1", BACKGROUND),))
    return replace(runs, remarks=(remark,) if remark else ())


def _of_raster(raster: Raster, first_release: bool = False) -> RunLengths:
    pixels, remarks = _grey_or_image(raster), []
    if isinstance(pixels, Image.Image):
        image, width = pixels, raster.size[1]
        values, which, lengths = runs_of(
            raster.size, lambda top, end: numbers_of(image.crop((0, top, width, end)))
        )
        cut_out = not first_release and is_cut_out(image, values, which, lengths)
        codes, labels = image_codes(image, values, cut_out), [""] * len(values)
        if cut_out:
            remarks.append(CUT_OUT)
        if raster.nodata is not None:
            numbers = index_of(codes) if image.mode == "P" else shade_of(codes)
            labels = np.where(numbers == raster.nodata, NODATA, "").tolist()
    else:
        grey = pixels
        values, which, lengths = runs_of(raster.size, lambda top, end: grey[top:end].ravel())
        codes, labels = array_codes(values, raster.nodata, raster.white, first_release)
        if raster.white_is_zero:
            codes |= WHITE_IS_ZERO
    named = tuple(labels) if any(labels) else ()
    runs = RunLengths(
        raster.size, raster.turn, raster.lossy, codes, which, lengths, named, tuple(remarks)
    )
    if raster.hidden is None or not raster.hidden.any():
        return runs
    places = np.where(raster.hidden, len(codes), runs.places().astype(np.uint32))
    return _rebuilt(runs, places, np.append(codes, NO_VALUE), [*labels, NODATA])


def _grey_or_image(raster: Raster) -> Image.Image | np.ndarray:
    """One band as an array of its own type, and colours as an 8-bit image."""
    pixels = raster.pixels
    if isinstance(pixels, Image.Image):
        return pixels
    colour = pixels[..., : min(3, pixels.shape[2] - raster.has_alpha)]
    alpha = pixels[..., -1:] if raster.has_alpha else pixels[..., :0]
    is_grey = colour.shape[2] == 1 or (colour == colour[..., :1]).all()
    if is_grey and (not raster.has_alpha or 0 < alpha.min() == alpha.max()):
        return colour[..., 0]
    if colour.shape[2] == 2:  # A band for each of two classes.
        colour = np.dstack([colour, 0 * colour[..., 0]])
    return Image.fromarray(np.dstack([_bytes(part) for part in (colour, alpha) if part.size]))


def _bytes(samples: np.ndarray) -> np.ndarray:
    if samples.dtype == np.uint8:
        return samples
    samples = np.nan_to_num(samples.astype(np.float32))
    factor = 255 if samples.max() <= 1 else 1 if samples.max() <= 255 else 1 / 257
    return np.rint(samples * factor).clip(0, 255).astype(np.uint8)


def _named(runs: RunLengths, legend: Legend) -> RunLengths:
    if not legend:
        return runs
    by_number = {int(value): name for value, name in legend if value.isdigit()}
    by_shade = {parse_value(value): name for value, name in legend if value.startswith("#")}
    shades, indices = shade_of(runs.codes).tolist(), index_of(runs.codes).tolist()
    labels = tuple(
        label or by_shade.get(shade) or by_number.get(index if index >= 0 else shade, "")
        for shade, index, label in zip(shades, indices, runs.each_label(), strict=True)
    )
    return replace(runs, labels=labels if any(labels) else ())


def _joined(first: RunLengths, second: RunLengths) -> RunLengths:
    """Each pixel takes the value that differs more from the background, which is in the corners."""
    codes = np.concatenate([first.codes, second.codes])
    levels = brightness(codes)
    ground = levels[: len(first.codes)][first.histogram()["corners"] > 0].min()
    contrast = abs(levels - ground).astype(np.uint8)
    ours, theirs = first.places(), second.places().astype(np.uint32) + len(first.codes)
    places = np.where(contrast[theirs] > contrast[ours], theirs, ours)
    joined = _rebuilt(first, places, codes, [*first.each_label(), *second.each_label()])
    remarks = tuple(sorted({*first.remarks, *second.remarks}))
    return replace(joined, lossy=first.lossy or second.lossy, remarks=remarks)


def _rebuilt(
    runs: RunLengths, places: np.ndarray, codes: np.ndarray, labels: list[str]
) -> RunLengths:
    """`runs` with new pixels, each a place in `codes` and `labels`."""
    used, which, lengths = runs_of(runs.shape, lambda top, end: places[top:end].ravel())
    named = tuple(labels[place] for place in used) if any(labels) else ()
    return replace(runs, codes=codes[used], which=which, lengths=lengths, labels=named)
