"""`segfront label`: foliage masks for photos that have none."""

from pathlib import Path

import click

from search.cli.output import say


@click.command("label")
@click.argument("images", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--out", required=True, type=click.Path(path_type=Path), metavar="DIR", help="For the masks."
)
@click.option(
    "--seed",
    type=click.IntRange(min=0),
    default=0,
    show_default=True,
    help="Picks the pixels that are clustered in a photo larger than 256x256.",
)
def command(images: tuple[Path, ...], out: Path, seed: int) -> None:
    """Make foliage masks from colour alone.

    Each photo in IMAGES, which are folders or files, is parted in two by 2-means on the g
    chromaticity, and the greener part is the mask. Contact sheets show which to throw out.
    """
    from trainables.inference.label import label_folder
    from trainables.inference.outputs import PREVIEWS

    written = label_folder(images, out, seed)
    say(f"Masks written to {out}: {len(written.masks):,}.")
    say(
        f"Look through the sheets in {out / PREVIEWS} and delete the masks that are wrong. "
        "A run leaves out photos that have no mask."
    )
