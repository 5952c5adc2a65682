"""`segfront predict`: masks for new photos, mosaics and videos."""

import ctypes
import os
import platform
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from search.cli.measure import pixel_size_option
from search.cli.output import format_option, say
from search.cli.plugin_option import plugin_option

if TYPE_CHECKING:
    from trainables.inference.outputs import WrittenVideo
    from trainables.inference.predictor import Predictor

_SHARE = click.FloatRange(0, 1, min_open=True, max_open=True)
_LINE_SECONDS = 10
_MALLOC = {-1: 2**30, -3: 2**28, -8: 1}  # M_TRIM_THRESHOLD, M_MMAP_THRESHOLD and M_ARENA_MAX.


def _scales(_context: click.Context, _option: click.Parameter, text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"'{text}' is not a list such as 0.75,1,1.25.") from None


@click.command("predict")
@click.argument("folder", metavar="RUN", type=click.Path(path_type=Path))
@click.argument("images", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option(
    "--out", required=True, type=click.Path(path_type=Path), metavar="DIR", help="For the masks."
)
@click.option("--trial", type=int, metavar="ID", help="The model.  [default: segfront pick's]")
@click.option(
    "--split",
    type=click.Choice(["train", "val", "test"], case_sensitive=False),
    help="Take the run's own photos of this split in place of IMAGES.",
)
@click.option("--overlays", is_flag=True, help="Also write each mask over its photo.")
@click.option("--probabilities", is_flag=True, help="Also write probabilities, as 0..255.")
@click.option("--threshold", type=_SHARE, help="Foreground is above this.  [default: the model's]")
@click.option(
    "--recall",
    type=click.FloatRange(0, 1, min_open=True),
    help="Use the highest threshold that reached this recall on the validation photos.",
)
@click.option(
    "--scales",
    default="1",
    callback=_scales,
    metavar="X[,X..]",
    help="Average the logits at these multiples of the model's size, such as 0.75,1,1.25.",
)
@click.option(
    "--close",
    type=click.IntRange(min=0),
    default=0,
    metavar="PIXELS",
    help="Fill gaps and holes up to this wide.",
)
@click.option(
    "--min-area",
    type=click.IntRange(min=0),
    default=0,
    metavar="PIXELS",
    help="Then remove the components smaller than this.",
)
@click.option(
    "--tile",
    type=int,
    metavar="PIXELS",
    help="Cut large photos into tiles of this side; less needs less memory.  [default: 1024]",
)
@click.option(
    "--zoom",
    type=float,
    metavar="X",
    help="For another camera: the network sees each photo as if it were X times as wide and high.",
)
@click.option("--smooth", is_flag=True, help="Average a video over time, and report its flicker.")
@click.option(
    "--measure",
    is_flag=True,
    help="Print each mask's length, width and counts; with --split, also their errors.",
)
@pixel_size_option
@format_option
@plugin_option
def command(
    folder: Path,
    images: tuple[Path, ...],
    out: Path,
    trial: int | None,
    split: str | None,
    overlays: bool,
    probabilities: bool,
    smooth: bool,
    measure: bool,
    pixel_size: str | None,
    output_format: str,
    **settings: Any,
) -> None:
    """Write a mask for each photo.

    IMAGES are folders or files. Each mask is a PNG of 0 and 255 with its photo's stem and size.
    A GeoTIFF gets a GeoTIFF, and a video a folder of masks and a video with them laid over it.
    """
    keep_freed_memory()
    from search.results.folder import load_run
    from search.results.models import load_model

    if bool(images) == bool(split):
        raise click.UsageError("Give either IMAGES or --split.")
    if not measure and (pixel_size is not None or output_format != "table"):
        raise click.UsageError("--pixel-size and --format are for --measure. Give that too.")
    run = load_run(folder)
    photos = images or [Path(r["image"]) for r in run.pairs() if r["split"] == split]
    if trial is None:
        pick = run.pick()
        trial = pick.trial_id
        say(f"No --trial given. Using trial {trial}, {pick.reason}. {pick.note}".rstrip())
    as_trained = load_model(run, trial)

    from search.cli.predicted_figures import print_figures
    from search.cli.score_hint import score_hint
    from trainables.devices import best_device
    from trainables.inference.measure import PixelSize
    from trainables.predict import predict_folder

    size = PixelSize.parse(pixel_size)
    predictor = as_trained.tuned(**{k: v for k, v in settings.items() if v is not None})
    _describe(predictor, settings["recall"])
    with _progress_bar() as progress:
        written = predict_folder(
            predictor.to(best_device()),
            photos,
            out,
            below=Path(os.path.commonpath([p.parent for p in photos])) if split else None,
            overlays=overlays,
            probabilities=probabilities,
            smooth=smooth,
            progress=progress,
        )
    for path, video in written.videos.items():
        _describe_video(path, video)
    if written.masks:
        say(f"Masks written to {out}: {len(written.masks):,}.")
        if others := len(written.others):
            say(f"Other images in that folder, which `score` would read too: {others:,}.")
        say(score_hint(run, trial, out, written, predictor == as_trained))
    if measure:
        print_figures(written, size, run if split else None, output_format)


def keep_freed_memory() -> None:
    """glibc would give each large activation back to the system, and fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        for setting, value in _MALLOC.items():
            ctypes.CDLL(None).mallopt(setting, value)


def _describe_video(path: Path, video: "WrittenVideo") -> None:
    say(f"{path.name}: {video.frames:,} masks in {video.folder}, and the video {video.overlay}.")
    if video.flicker is not None and video.smoothed_flicker is not None:
        say(
            f"Flicker, the share of the mask that changes from frame to frame: "
            f"{video.flicker:.1%} without smoothing and {video.smoothed_flicker:.1%} with it."
        )


def _describe(predictor: "Predictor", recall: float | None) -> None:
    from search.results.naming import model_title
    from spaces.candidate import size_title

    card, sizes = predictor.card, ", ".join(map(size_title, predictor.sizes))
    title = model_title(vars(card.architecture))
    say(f"Trial {card.trial_id}: {title} at {sizes}, threshold {predictor.threshold:.3g}.")
    if recall is not None:
        say(
            f"At that threshold the validation recall was {recall:g} or more, at the model's own "
            "size and with no clean-up."
        )


@contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal, and in a log a line now and then."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    hidden, spoke = not sys.stderr.isatty(), time.monotonic()
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=hidden) as bar:
        task = bar.add_task("Predicting", total=None, start=False)

        def show(done: int, total: int) -> None:
            nonlocal spoke
            bar.start_task(task)
            bar.update(task, completed=done, total=total)
            if hidden and time.monotonic() - spoke >= _LINE_SECONDS:
                say(f"Predicting: {done:,} of {total:,}")
                spoke = time.monotonic()

        yield show
