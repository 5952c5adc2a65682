"""Options that give a photo's size as WxH."""

import re

import click


def as_shape(_context: click.Context, _option: click.Parameter, text: str | None) -> object:
    """The height and the width."""
    if text is None:
        return None
    if not (sides := re.fullmatch(r"([1-9]\d{0,5}) *[xX*] *([1-9]\d{0,5})", text.strip())):
        raise click.BadParameter(f"'{text}' is not a width and a height, such as 4032x3024.")
    return int(sides[2]), int(sides[1])
