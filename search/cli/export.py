"""`segfront export`: a run's model as an ONNX file."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from search.cli.output import format_option, print_record, say
from search.cli.plugin_option import plugin_option

if TYPE_CHECKING:
    from search.results.folder import Run


@click.command("export")
@click.argument("run_folder", metavar="RUN", type=click.Path(path_type=Path))
@click.option("--trial", type=int, help="The trial's id.  [default: what `segfront pick` picks]")
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The .onnx file to write.",
)
@click.option(
    "--image",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The photo to check the file on.  [default: one of the run's validation photos]",
)
@click.option(
    "--recall",
    type=click.FloatRange(0, 1, min_open=True),
    help="Store the threshold that reaches this recall on validation, in place of the model's.",
)
@plugin_option
@format_option
def command(
    run_folder: Path,
    trial: int | None,
    out: Path,
    image: Path | None,
    recall: float | None,
    output_format: str,
) -> None:
    """Write a model as ONNX, checked against PyTorch on a photo, and time it."""
    from dataclasses import asdict, replace

    from search.results.folder import load_run
    from spaces.errors import UserError

    if out.suffix.lower() != ".onnx":
        raise UserError(f"--out must name a file that ends in .onnx, not {out}.")
    run = load_run(run_folder)
    if trial is None:
        pick = run.pick()
        trial = pick.trial_id
        say(f"No --trial was given, so this is the pick: trial {trial}. {pick.note or ''}".strip())
    weights = run.model_path(trial)
    image = image or _photo_to_check_on(run)

    from trainables.data.photos.decoding import read_photo
    from trainables.data.photos.resize import Pyramid
    from trainables.inference.export import export_onnx
    from trainables.metrics.thresholds import threshold_for_recall
    from trainables.models.saved import load_saved

    module, card = load_saved(weights)
    if recall is not None:
        card = replace(card, threshold=threshold_for_recall(card.recall_curve, recall)[0])
    pixels = Pyramid(read_photo(image, card.intensity)).photo(card.architecture.size)
    say(f"Exporting trial {trial}...")
    measured = export_onnx(module, card, pixels, out)
    record = {
        "file": str(out),
        "trial_id": trial,
        "resolution": card.architecture.resolution,
        "scale": card.architecture.scale,
        "threshold": card.threshold,
        "checked_on": str(image),
    }
    print_record(record | asdict(measured), output_format)


def _photo_to_check_on(run: "Run") -> Path:
    """A validation photo, or a stock photo where the run was copied without its data."""
    from importlib.resources import files
    from os.path import isfile  # Unlike Path.is_file, it is False in another user's folder.

    for row in run.split.select(["image", "split"]).to_pylist():
        if row["split"] == "val" and isfile(row["image"]):  # noqa: PTH113
            return Path(row["image"])
    say(
        "The run's photos are not on this machine, so the check uses a sample photo of "
        "scikit-image's. Give --image to use one of yours."
    )
    return Path(str(files("skimage.data") / "astronaut.png"))
