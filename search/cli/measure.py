"""`segfront measure`: lengths, widths and counts for masks."""

import os
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

import click

from search.cli.output import format_option, print_rows, say
from search.terminal import Row
from spaces.errors import UserError

pixel_size_option = click.option(
    "--pixel-size",
    metavar="SIZE",
    help="The side of a pixel, such as 0.05mm, or a resolution, such as 600dpi.  [default: 1px]",
)


@click.command("measure")
@click.argument("masks", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@pixel_size_option
@click.option("--foreground", metavar="V[,V..]", help="The classes or values to measure, or 'all'.")
@click.option("--ignore", metavar="V[,V..]", help="Values that count as background.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Write the rows to a new .csv, .json or .parquet file.",
)
@format_option
def command(
    masks: tuple[Path, ...],
    pixel_size: str | None,
    foreground: str | None,
    ignore: str | None,
    out: Path | None,
    output_format: str,
) -> None:
    """Measure the strokes of each mask.

    MASKS are folders or files. Each gets a row with its length, area, mean and greatest width, and
    its numbers of components, tips and junctions.
    """
    from trainables.inference.measure import PixelSize, measure_folders

    size = PixelSize.parse(pixel_size)
    if out and out.suffix.lower() not in (".csv", ".json", ".parquet"):
        raise UserError(f"--out {out} must end in .csv, .json or .parquet.")
    if out and os.path.lexists(out):
        raise UserError(f"{out} exists, and is not overwritten. Remove it or choose another --out.")
    rows = measure_folders(masks, size, foreground, ignore)
    if out:
        _write(rows, out)
        say(f"Rows written to {out}: {len(rows):,}.")
    else:
        print_rows(rows, output_format)


def _write(rows: Sequence[Row], path: Path) -> None:
    from trainables.files import atomic_write

    kind = path.suffix.lower()[1:]
    with atomic_write(path) as partial:
        if kind == "parquet":
            import pyarrow as pa
            import pyarrow.parquet as pq

            pq.write_table(pa.Table.from_pylist(rows), partial)
        else:
            with partial.open("w", encoding="utf-8") as file, redirect_stdout(file):
                print_rows(rows, kind)
