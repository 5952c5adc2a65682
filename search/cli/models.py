"""`segfront models`: the pairs of head and backbone that can be searched."""

import click

from search.cli.output import format_option, print_rows


@click.command("models")
@click.option("--head", "heads", multiple=True, help="List only this head. Repeatable.")
@click.option("--backbone", "backbones", multiple=True, help="List only this backbone. Repeatable.")
@click.option("--resolution", default=256, show_default=True, help="The side of the input.")
@format_option
def command(
    heads: tuple[str, ...], backbones: tuple[str, ...], resolution: int, output_format: str
) -> None:
    """List the heads and backbones, and why a pair is excluded.

    Any timm backbone can be searched too: `segfront flops HEAD NAME` tells whether it fits.
    """
    from spaces.candidate import NO_BACKBONE, Architecture
    from spaces.catalog.backbones import BACKBONES
    from spaces.catalog.compatibility import why_not
    from spaces.catalog.heads import HEADS, head_name
    from spaces.names import lookup

    chosen = [lookup("backbone", name, BACKBONES) for name in backbones]
    rows = []
    for head in map(head_name, heads or HEADS):
        for backbone in chosen or (BACKBONES if HEADS[head].takes_backbone else [NO_BACKBONE]):
            reason = why_not(Architecture(head, backbone, resolution), batch_size=2)
            rows.append({"head": head, "backbone": backbone, "works": not reason, "reason": reason})
    print_rows(rows, output_format)
