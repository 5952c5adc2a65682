"""`segfront export`: a run's model, or its whole front, as ONNX."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from search.cli.output import format_option, print_record, print_rows, say
from search.cli.plugin_option import plugin_option
from search.cli.size_option import as_shape

if TYPE_CHECKING:
    from search.results.folder import Run

FRONT_COLUMNS = ("file", "gflops", "latency_ms", "file_ms", "size_mb", "iou_with_predict")


@click.command("export")
@click.argument("run_folder", metavar="RUN", type=click.Path(path_type=Path))
@click.option("--trial", type=int, metavar="ID", help="The model.  [default: segfront pick's]")
@click.option("--front", is_flag=True, help="Every model of the front, and a script to time them.")
@click.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    help="The .onnx file to write; with --front, the folder.",
)
@click.option(
    "--size",
    metavar="WxH",
    callback=as_shape,
    help="Take photos of this size only, for runtimes that need fixed shapes.",
)
@click.option("--uint8", is_flag=True, help="Take a camera's bytes, and return a mask of bytes.")
@click.option("--int8", is_flag=True, help="Quantise the network, and compare it with float32.")
@click.option(
    "--zoom",
    type=float,
    metavar="X",
    help="For another camera: see each photo as if it had X times its width and height.",
)
@click.option(
    "--image",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The photo to check and time the file on.  [default: a validation photo]",
)
@click.option(
    "--recall",
    type=click.FloatRange(0, 1, min_open=True),
    help="Store the threshold that reaches this recall on validation, in place of the model's.",
)
@plugin_option
@format_option
def command(
    run_folder: Path, trial: int | None, front: bool, out: Path, output_format: str, **options: Any
) -> None:
    """Write a model as ONNX, for photos as they are.

    The file is checked against `segfront predict` on a photo, and timed.
    """
    from search.results.folder import load_run
    from spaces.errors import UserError

    if front and trial is not None:
        raise click.UsageError("Give either --trial or --front.")
    if front and out.suffix.lower() == ".onnx":
        raise UserError(f"With --front, --out names a folder, not a file such as {out}.")
    if not front and out.suffix.lower() != ".onnx":
        raise UserError(f"--out must name a file that ends in .onnx, not {out}.")
    if options["zoom"] is not None and not 0 < options["zoom"] < math.inf:
        raise UserError(f"Give a zoom above 0, not {options['zoom']:g}.")
    run = load_run(run_folder)
    if front:
        _export_front(run, out, options, output_format)
    else:
        _export_one(run, trial, out, options, output_format)


def _export_one(
    run: "Run", trial: int | None, out: Path, options: dict[str, Any], output_format: str
) -> None:
    if trial is None:
        pick = run.pick()
        trial = pick.trial_id
        say(f"No --trial given. Using trial {trial}, {pick.reason}. {pick.note}".rstrip())
    run.model_path(trial)  # Its error comes before torch is loaded.

    from search.cli.exporter import FLOAT, Exporter
    from trainables.inference.export.files import check_file

    check_file(out)
    record = Exporter(run, **options).export(trial, out)
    compared = [key for key in record if FLOAT + key in record]
    if output_format != "table" or not compared:
        print_record(record, output_format)
        return
    rows = [{"": k, "float32": record.pop(FLOAT + k), "int8": record.pop(k)} for k in compared]
    print_record(record, output_format)
    click.echo()
    print_rows(rows, output_format)


def _export_front(run: "Run", out: Path, options: dict[str, Any], output_format: str) -> None:
    from spaces.errors import SegfrontError

    run.pick()  # It says so if there is no model yet.
    paths = {trial: out / f"trial_{trial}.onnx" for trial in run.front()["trial_id"].to_pylist()}

    from search.cli.exporter import FLOAT, Exporter
    from trainables.inference.export.files import check_folder, write_script

    check_folder(out, list(paths.values()))
    exporter, records = Exporter(run, **options, mixed=True), []
    for trial, path in paths.items():
        try:
            records.append(exporter.export(trial, path))
        except SegfrontError as error:
            say(f"Warning: trial {trial} is left out. {error}")
    if records:
        keys = dict.fromkeys(key for record in records for key in record)
        score = [key for key in keys if key.startswith(("val_", "test_"))][:1]
        int8 = [FLOAT + "file_ms", *score, FLOAT + score[0]] if score else []
        print_rows([keys | record for record in records], output_format, [*FRONT_COLUMNS, *int8])
        say(
            f"Copy {out} to the device, and there run `python {write_script(out).name}`. Give the "
            f"latency.json that it writes to `segfront pick {run.path} --latency`."
        )
    if len(records) < len(paths):
        raise SegfrontError(f"{len(paths) - len(records)} of {len(paths)} models were not written.")
