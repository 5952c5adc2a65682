"""Matching the names that people type against a table."""

import difflib
import re
from collections.abc import Iterable

from spaces.errors import UserError


def spelling(name: str) -> str:
    """The form in which names are compared: `U-Net++` and `unet_plus_plus` are equal."""
    return re.sub(r"[\W_]", "", name.casefold().replace("+", "plus"))


def find(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` spells, if any."""
    wanted = spelling(name)
    return next((entry for entry in known if spelling(entry) == wanted), None)


def lookup(kind: str, name: str, known: Iterable[str]) -> str:
    """The known name that `name` spells, or an error that suggests the nearest."""
    known = list(known)
    if (found := find(name, known)) is not None:
        return found
    spellings = {spelling(entry): entry for entry in known}
    near = difflib.get_close_matches(spelling(name), spellings, n=1)
    hint = (
        f"Did you mean '{spellings[near[0]]}'?" if near else f"Choose from {', '.join(known[:30])}."
    )
    raise UserError(f"Unknown {kind} '{name}'. {hint}")


def check_custom_name(kind: str, name: str, reserved: Iterable[str]) -> None:
    """The name goes into column names and comma-separated options, and must hide no built-in."""
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise UserError(
            f"'{name}' cannot name a {kind}. Use lower-case letters, digits and underscores, "
            "and start with a letter."
        )
    if taken := find(name, reserved):
        raise UserError(f"segfront already uses the name '{taken}'. Give your {kind} another.")
