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
        help="The mask values to segment: numbers, or colours such as '#800000'.",
    ),
    click.option(
        "--ignore",
        metavar="V[,V..]",
        help="Mask values that carry no loss and no score, or 'none'.  [default: VOC's border]",
    ),
    click.option(
        "--mask-name",
        metavar="TEXT",
        help="Where a photo has several masks: the folder or suffix of the wanted ones.",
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
        help="Keep photos whose names match alike in one split; or a column, 'folder', 'none'.",
    ),
)


def data_options(command: Command) -> Command:
    """Add the flags. Each is named as its field of `DataOptions`, and is None unless given."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
