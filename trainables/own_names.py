"""The rule for the names of users' own metrics and losses."""

import re
from collections.abc import Iterable

from spaces.errors import UserError
from spaces.names import find


def check_own_name(kind: str, name: str, reserved: Iterable[str]) -> None:
    """The name goes into column names and comma-separated options, and must hide no built-in."""
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise UserError(
            f"'{name}' cannot name a {kind}. Use lower-case letters, digits and underscores, "
            "and start with a letter."
        )
    if taken := find(name, reserved):
        raise UserError(f"segfront already uses the name '{taken}'. Give your {kind} another.")
