"""Ctrl-C and SIGTERM."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def interruptible() -> Iterator[Callable[[], None]]:
    """Make SIGTERM a Ctrl-C. Yields a check that raises again, in case a library swallowed it."""
    received: list[int] = []

    def check() -> None:
        if received:
            raise KeyboardInterrupt

    def interrupt(number: int, frame: Any) -> None:
        received.append(number)
        check()

    with _handled_by(interrupt):
        yield check


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold back a first signal until the block has ended. A second one interrupts it."""
    received: list[int] = []

    def hold(number: int, frame: Any) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(number)

    try:
        with _handled_by(hold):
            yield
    finally:
        if received:
            signal.raise_signal(received[0])


@contextmanager
def _handled_by(handler: Callable[[int, Any], None]) -> Iterator[None]:
    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main_thread else ()
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, old)
