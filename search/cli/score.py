"""`segfront score`: the metrics for two folders of masks."""

from pathlib import Path

import click

from search.cli.output import format_option, print_record, print_rows, say
from search.cli.plugin_option import plugin_option


@click.command("score")
@click.argument("predictions", type=click.Path(path_type=Path))
@click.argument("truth", type=click.Path(path_type=Path))
@click.option(
    "--foreground",
    metavar="V[,V..]",
    help="The truth's classes or values that are foreground, or 'all'.",
)
@click.option("--ignore", metavar="V[,V..]", help="The truth's values that are not scored.")
@click.option(
    "--line-width",
    type=click.IntRange(1, 1000),
    metavar="PIXELS",
    help="The width of annotations that are lines.  [default: 10]",
)
@click.option(
    "--extra-masks",
    type=click.Choice(["join"], case_sensitive=False),
    help="True masks whose names start as a prediction's are parts of its mask.",
)
@click.option(
    "--thin-width",
    type=click.IntRange(2, 101),
    default=5,
    show_default=True,
    help="For ts_iou, what is narrower than this many pixels is thin. A run chooses its own.",
)
@click.option(
    "--eval-size",
    type=click.IntRange(min=1),
    help="Shrink masks with a longer side than this, as a run does.  [default: never]",
)
@click.option("--metrics", metavar="NAME[,NAME..]", help="Only these.  [default: all]")
@click.option("--per-image", is_flag=True, help="Print a row for each image, not the means.")
@plugin_option
@format_option
def command(
    predictions: Path,
    truth: Path,
    foreground: str | None,
    ignore: str | None,
    line_width: int | None,
    extra_masks: str | None,
    thin_width: int,
    eval_size: int | None,
    metrics: str | None,
    per_image: bool,
    output_format: str,
) -> None:
    """Score predicted masks against true ones.

    Masks are paired by name, and the predictions may cover only some of the truth. Each metric
    is averaged over the images for which it is defined.
    """
    from spaces.catalog.metrics import METRICS
    from spaces.names import lookup
    from trainables.inference.score import score_folders
    from trainables.metrics.scoring import mean_scores

    names = [lookup("metric", name, METRICS) for name in (metrics or ",".join(METRICS)).split(",")]
    scores = score_folders(
        predictions,
        truth,
        names,
        thin_width,
        foreground,
        ignore,
        eval_size,
        line_width,
        bool(extra_masks),
    )
    say(f"Images scored: {len(scores):,}, at thin width {thin_width}.")
    if per_image:
        print_rows([{"image": name, **row} for name, row in scores.items()], output_format)
    else:
        print_record(mean_scores(scores.values()), output_format)
