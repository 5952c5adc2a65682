"""Giving up torch's threads while other programs use the cores.

The threads spin while they wait for one another, which is fastest on an idle machine. When one of
them has to share its core, every operator waits for its turn, and a step takes ten times as long.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psutil
import torch

WINDOW_SECONDS = 0.5  # Of each measurement. The kernel counts in hundredths of a second.


class FreeCores:
    """The cores that other processes have lately left to this one."""

    def __init__(self) -> None:
        self._since, self._others = time.monotonic(), self._others_seconds()
        self._free = float(len(_own_cores()))

    def __call__(self) -> float:
        if (now := time.monotonic()) > self._since + WINDOW_SECONDS:
            others = self._others_seconds()
            self._free = len(_own_cores()) - (others - self._others) / (now - self._since)
            self._since, self._others = now, others
        return self._free

    @staticmethod
    def _others_seconds() -> float:
        own, cores = _own_cores(), enumerate(psutil.cpu_times(percpu=True))
        return (
            sum(t.user + t.nice + t.system for core, t in cores if core in own)
            - time.process_time()
        )


def _own_cores() -> set[int]:
    has_affinity = hasattr(os, "sched_getaffinity")
    return os.sched_getaffinity(0) if has_affinity else set(range(os.cpu_count() or 1))


free_cores: Callable[[], float] = FreeCores()


@contextmanager
def fitted_threads() -> Iterator[Callable[[], None]]:
    """Use no more threads than there are free cores. Yields a function that looks again."""
    most = torch.get_num_threads()

    def use(threads: int) -> None:
        if threads != torch.get_num_threads():  # Setting it empties oneDNN's caches.
            torch.set_num_threads(threads)

    def fit() -> None:
        if most > 1:
            use(min(max(round(free_cores()), 1), most))

    try:
        fit()
        yield fit
    finally:
        use(most)
