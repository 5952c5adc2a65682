"""`--plugin`, for the commands that build models or score masks."""

from pathlib import Path

import click


def _load(context: click.Context, option: click.Parameter, paths: tuple[Path, ...]) -> None:
    from trainables.plugins import load_plugin

    for path in paths:
        load_plugin(path)


plugin_option = click.option(
    "--plugin",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    callback=_load,
    expose_value=False,
    metavar="FILE.py",
    help="A file that adds your own backbones, losses or metrics.",
)
