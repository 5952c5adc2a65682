"""The flags that say which data to read, shared by `run` and `check`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])


def _shares(_context: click.Context, _option: click.Parameter, text: str | None) -> object:
    from spaces.data_options import split_shares

    return None if text is None else split_shares(text)


_FOLDER = click.Path(path_type=Path)
_OPTIONS = (
    click.option("--images", type=_FOLDER, metavar="DIR", help="The photos; goes with --masks."),
    click.option("--masks", type=_FOLDER, metavar="DIR", help="The masks; goes with --images."),
    click.option(
        "--foreground",
        metavar="V[,V..]",
        help="What to segment: class names, numbers, colours such as '#800000', or 'all'.",
    ),
    click.option(
        "--ignore",
        metavar="V[,V..]",
        help="What carries no loss and no score, or 'none'.  [default: what the data marks so]",
    ),
    click.option(
        "--mask-name",
        metavar="TEXT",
        help="Where a photo has several masks: the folder, suffix or array that is wanted.",
    ),
    click.option(
        "--extra-masks",
        type=click.Choice(["join", "skip"], case_sensitive=False),
        help="Whether a photo's further mask files are parts of its mask.",
    ),
    click.option(
        "--unlabelled",
        type=click.Choice(["skip", "empty"], case_sensitive=False),
        help="Photos with no mask are left out, or all background.  [default: skip; YOLO: empty]",
    ),
    click.option(
        "--line-width",
        type=int,
        metavar="PIXELS",
        help="The width of annotations that are lines.  [default: 10]",
    ),
    click.option(
        "--intensity",
        metavar="BLACK,WHITE",
        help="The range of photos with more than 8 bits.  [default: from the data set]",
    ),
    click.option(
        "--mask-orientation",
        type=click.Choice(["upright", "stored"], case_sensitive=False),
        help="How masks were drawn on EXIF-rotated photos, where the sizes cannot tell.",
    ),
    click.option(
        "--skip-bad",
        is_flag=True,
        default=None,
        help="Leave out and list the pairs that are unreadable or differ in size.",
    ),
    click.option(
        "--split",
        metavar="TRAIN,VAL,TEST",
        callback=_shares,
        help="The shares of the split.  [default: 60,20,20]",
    ),
    click.option("--resplit", is_flag=True, default=None, help="Disregard a published split."),
    click.option(
        "--stratify-by",
        metavar="REGEX",
        help="Split in proportion within each match in the names; or a column, 'folder', 'none'.",
    ),
    click.option(
        "--group-by",
        metavar="REGEX",
        help="Keep photos whose names match alike in one split; or a column, 'folder', 'none'.  "
        "[default: the source that names share, and near-duplicates]",
    ),
)


def data_options(command: Command) -> Command:
    """Add the flags. Each is named as its field of `DataOptions`, and is None unless given."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
