"""The errors that segfront raises on purpose."""


class SegfrontError(Exception):
    """A failure whose message says it all. The command prints it and exits with 1."""


class UserError(SegfrontError):
    """A mistake in the options, files or data. The command prints it and exits with 2."""


def cause_of(error: BaseException) -> str:
    """Another library's error, as a clause."""
    return ": ".join([type(error).__name__, *str(error).strip().splitlines()[:1]]).rstrip(".")
