"""Working through many files on all cores, with a line of progress now and then."""

import logging
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

logger = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 16  # Each holds a decoded photo.
_PROGRESS_SECONDS = 10


def map_with_progress(
    work: Callable[[Item], Result], items: Sequence[Item], doing: str
) -> Iterator[Result]:
    """The results in order, from as many threads as there are cores."""
    spoke = time.monotonic()
    for done, result in enumerate(threaded_map(work, items, usable_cores()), 1):
        if time.monotonic() - spoke > _PROGRESS_SECONDS:
            logger.info(f"{doing}: {done:,} of {len(items):,}")
            spoke = time.monotonic()
        yield result


def threaded_map(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """The results in order. Threads suffice: Pillow, OpenCV and hashlib release the GIL."""
    threads = min(threads, _MOST_THREADS)
    if threads == 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        # Few are in flight, which bounds memory and the wait after Ctrl-C.
        waiting: deque[Future[Result]] = deque()
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1
