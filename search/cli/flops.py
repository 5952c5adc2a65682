"""`segfront flops`: what one architecture costs."""

import click

from search.cli.output import format_option, print_record
from search.cli.plugin_option import plugin_option


@click.command("flops")
@click.argument("head")
@click.argument("backbone", default="none")
@click.option("--resolution", default=256, show_default=True, help="The side of the input.")
@click.option(
    "--decoder-width", default=1.0, show_default=True, help="Multiplies the decoder's channels."
)
@plugin_option
@format_option
def command(
    head: str, backbone: str, resolution: int, decoder_width: float, output_format: str
) -> None:
    """Count a model's GFLOPs and parameters.

    GFLOPs are billions of multiply-accumulates for one image, attention included. BACKBONE is
    a name from `segfront models` or from timm; the crown networks and the indices take none.
    """
    from dataclasses import asdict

    from spaces.backbones import backbone_name
    from spaces.candidate import Architecture
    from spaces.heads import head_name
    from trainables.models.flops import count

    architecture = Architecture(head_name(head), backbone_name(backbone), resolution, decoder_width)
    cost = count(architecture)
    record = asdict(architecture) | {"gflops": cost.gflops, "params": cost.params}
    print_record(record, output_format)
