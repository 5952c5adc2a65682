"""The errors that segfront raises on purpose."""


class SegfrontError(Exception):
    """A failure whose message says it all. The command prints it and exits with 1."""


class UserError(SegfrontError):
    """A mistake in the options, files or data. The command prints it and exits with 2."""
