"""Text for a terminal, and sending the package's log messages to one."""

import logging
import re
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

Row = Mapping[str, Any]
Show = Callable[[str], object]


class _Forwarding(logging.Handler):
    def __init__(self, show: Show, details: Show) -> None:
        super().__init__()
        self._show, self._details = show, details

    def emit(self, record: logging.LogRecord) -> None:
        (self._show if record.levelno >= logging.INFO else self._details)(record.getMessage())


@contextmanager
def logging_to(show: Show, details: Show = lambda message: None) -> Iterator[None]:
    """Give segfront's messages to `show`, and those for debugging to `details`, and to no other."""
    with ExitStack() as stack:
        for logger in map(logging.getLogger, ("search", "trainables")):
            stack.callback(logger.setLevel, logger.level)
            stack.callback(setattr, logger, "handlers", logger.handlers)
            stack.callback(setattr, logger, "propagate", logger.propagate)
            logger.setLevel(logging.DEBUG)
            logger.handlers, logger.propagate = [_Forwarding(show, details)], False
        yield


class _ByThread:
    """A stream that is `log` for the thread that made it and for its helpers, and else `usual`."""

    def __init__(self, usual: TextIO, log: TextIO, helper_threads: str) -> None:
        self._usual, self._log = usual, log
        self._owner, self._helper_threads = threading.current_thread(), helper_threads

    def __getattr__(self, name: str) -> Any:
        thread = threading.current_thread()
        is_ours = thread is self._owner or thread.name.startswith(self._helper_threads)
        return getattr(self._log if is_ours and not self._log.closed else self._usual, name)


@contextmanager
def diverting_output(log: TextIO, helper_threads: str) -> Iterator[None]:
    """Send to `log` what this thread prints, and those whose names start with `helper_threads`."""
    with (
        redirect_stdout(_ByThread(sys.stdout, log, helper_threads)),
        redirect_stderr(_ByThread(sys.stderr, log, helper_threads)),
    ):
        yield


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that a file name cannot drive a terminal."""
    if text.isprintable():
        return text
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def is_numeric(rows: Sequence[Row], column: str) -> bool:
    return any(isinstance(row[column], int | float) for row in rows)


def cell_text(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.3g}" if 0 < abs(value) < 0.01 else f"{value:.3f}"
    return printable(str(value))
