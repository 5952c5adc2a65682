"""How far a run's saved models give the same masks in tiles as on whole photos.

python -m benchmarks.tiles RUN

Each test photo is cut into at least three tiles along each side.
"""

from pathlib import Path

import click
import numpy as np

from search import load_model, load_run
from search.cli.output import format_option, print_rows
from spaces.candidate import resized_shape
from trainables.data.photos.decoding import read_photo
from trainables.inference.predictor import Predictor


def agreement(model: Predictor, photo: np.ndarray) -> float:
    """The IoU between the two masks."""
    shape = resized_shape(photo.shape, model.card.architecture.size)
    whole, tiled = (model.tuned(tile=t).mask(photo) for t in (max(shape), -(-min(shape) // 3)))
    return float((whole & tiled).sum() / (whole | tiled).sum())


@click.command(help=__doc__)
@click.argument("folder", metavar="RUN", type=click.Path(path_type=Path))
@click.option("--photos", default=2, show_default=True, help="How many test photos to use.")
@format_option
def main(folder: Path, photos: int, output_format: str) -> None:
    run, rows = load_run(folder), []
    paths = [Path(row["image"]) for row in run.split.to_pylist() if row["split"] == "test"]
    pixels = list(map(read_photo, paths[:photos]))
    for trial in sorted(run.saved_trials()):
        model = load_model(run, trial)
        if model.card.architecture.scale:
            lowest = min(agreement(model, photo) for photo in pixels)
            rows.append({"trial_id": trial, **vars(model.card.architecture), "lowest_iou": lowest})
    print_rows(rows, output_format)


if __name__ == "__main__":
    main()
