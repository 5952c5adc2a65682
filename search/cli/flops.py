"""`segfront flops`: what one architecture costs."""

from typing import Any

import click

from search.cli.output import format_option, print_record
from search.cli.plugin_option import plugin_option
from search.cli.size_option import as_shape


@click.command("flops")
@click.argument("head")
@click.argument("backbone", default="none")
@click.option("--resolution", type=int, help="The side of a square input.  [default: 256]")
@click.option("--scale", metavar="X", help="Or the share of the photo's size, such as 0.5 or 1/3.")
@click.option("--photo", metavar="WxH", callback=as_shape, help="The photo's size, for --scale.")
@click.option("--depth", type=int, help="The levels that are kept.  [default: the head's]")
@click.option(
    "--decoder-width", default=1.0, show_default=True, help="Multiplies the decoder's channels."
)
@plugin_option
@format_option
def command(
    head: str,
    backbone: str,
    scale: str | None,
    photo: tuple[int, int] | None,
    output_format: str,
    **keys: Any,
) -> None:
    """Count a model's GFLOPs and parameters.

    GFLOPs are billions of multiply-accumulates for one photo, attention included. BACKBONE is a
    name from `segfront models` or from timm; Twig, the crown networks and the indices take none.
    """
    from spaces.candidate import Architecture
    from spaces.catalog.backbones import backbone_name
    from spaces.catalog.heads import head_name
    from spaces.keys import read_scale
    from trainables.models.cost.flops import count

    if scale is not None:
        keys["scale"] = read_scale(scale)
    elif photo:
        raise click.UsageError("--photo goes with --scale. At a resolution, all photos cost alike.")
    architecture = Architecture(head_name(head), backbone_name(backbone), **keys)
    cost = count(architecture, photo)
    record = architecture.as_written() | {"gflops": cost.gflops, "params": cost.params}
    record.pop("crop", None)  # It changes no figure.
    print_record(record, output_format)
