"""What `predict --measure` prints: each mask's figures, and for a run's photos their errors."""

import math
from pathlib import Path

import numpy as np

from search.cli.output import print_rows, say
from search.results.folder import Run
from search.terminal import cell_text
from trainables.data.labels.detection import read_mask
from trainables.data.labels.reading import MaskReading
from trainables.data.pairs import MaskForm, excerpt
from trainables.data.photos.files import MAX_PIXELS, apply_orientation
from trainables.data.photos.rasters import read_header, read_raster
from trainables.inference.measure import FIGURES, PixelSize, TruthOf, error_summary, measure_masks
from trainables.inference.outputs import Written


def print_figures(written: Written, size: PixelSize, run: Run | None, output_format: str) -> None:
    """`run` is given if all the photos are its own."""
    huge = [m for m in written.masks.values() if math.prod(read_header(m)[0]) > MAX_PIXELS]
    if huge:
        say(f"Warning: not measured, for more than {MAX_PIXELS:,} pixels: {excerpt(huge, 3)}.")
    masks = [mask for mask in written.masks.values() if mask not in huge]
    masks += [mask for video in written.videos.values() for mask in video.masks]
    rows = measure_masks(masks, _read, size, _truths(run, written) if run else None)
    columns = ["image", *FIGURES, "unit"] + (["length_error"] if run else [])
    print_rows(rows, output_format, columns)
    if run:
        say("Means over the masks. The error is each mask's, and the bias is that of the mean.")
        say(f"{'':<12}{'predicted':>14}{'true':>14}{'error':>9}{'bias':>9}")
        for row in error_summary(rows):
            error = "-" if row["error"] is None else f"{row['error']:.1%}"
            bias = "-" if row["bias"] is None else f"{row['bias']:+.1%}"
            means = "".join(f"{cell_text(row[key]):>14}" for key in ("predicted", "true"))
            say(f"{row['figure']:<12}{means}{error:>9}{bias:>9}")


def _read(path: Path) -> np.ndarray:
    raster = read_raster(path)
    return np.asarray(raster.pixels).reshape(raster.size) > 0


def _truths(run: Run, written: Written) -> TruthOf:
    reading = MaskReading.from_dict(run.info["data"]["reading"])
    pairs = {written.masks.get(Path(row["image"]).absolute()): row for row in run.pairs()}

    def truth_of(mask: Path) -> tuple[np.ndarray, np.ndarray | None]:
        row = pairs[mask]
        true, ignored = read_mask(Path(row["mask"]), reading, MaskForm.from_json(row["mask_form"]))

        def upright(pixels: np.ndarray) -> np.ndarray:
            return apply_orientation(pixels.view(np.uint8), row["mask_turn"] or 1) > 0

        return upright(true), None if ignored is None else upright(ignored)

    return truth_of
