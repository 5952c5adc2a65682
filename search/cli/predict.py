"""`segfront predict`: masks for new photos."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from search.cli.output import say
from search.cli.plugin_option import plugin_option

if TYPE_CHECKING:
    from trainables.inference.predictor import Predictor

_SHARE = click.FloatRange(0, 1, min_open=True, max_open=True)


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
@plugin_option
def command(
    folder: Path,
    images: tuple[Path, ...],
    out: Path,
    trial: int | None,
    split: str | None,
    overlays: bool,
    probabilities: bool,
    **settings: Any,
) -> None:
    """Write a mask for each photo.

    IMAGES are folders or files. Each mask is a PNG of 0 and 255 with its photo's stem and size.
    """
    from search.results.folder import load_run
    from search.results.models import load_model

    if bool(images) == bool(split):
        raise click.UsageError("Give either IMAGES or --split.")
    run = load_run(folder)
    photos = images or [Path(r["image"]) for r in run.pairs() if r["split"] == split]
    if trial is None:
        pick = run.pick()
        trial = pick.trial_id
        say(f"No --trial given. Using trial {trial}, {pick.reason}. {pick.note}".rstrip())
    as_trained = load_model(run, trial)

    from search.cli.score_hint import score_hint
    from trainables.devices import best_device
    from trainables.predict import predict_folder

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
            progress=progress,
        )
    say(f"Masks written to {out}: {len(written.masks):,}.")
    if written.others:
        say(f"Other images in that folder, which `score` would read too: {len(written.others):,}.")
    say(score_hint(run, trial, out, written, predictor == as_trained))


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
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    hidden = not sys.stderr.isatty()
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=hidden) as bar:
        task = bar.add_task("Predicting", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
