"""Working through many files on all cores, with a line of progress now and then."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
Say = Callable[[str], None]

_MOST_THREADS = 16  # Each holds a decoded photo.
_PROGRESS_SECONDS = 10


def each(
    work: Callable[[Item], Result], items: Sequence[Item], doing: str, say: Say
) -> Iterator[Result]:
    """The results in order. Threads suffice: Pillow, OpenCV and hashlib release the GIL."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = min(cores or 1, _MOST_THREADS)
    spoke = time.monotonic()
    with ThreadPoolExecutor(threads) as pool:
        # Few are in flight, which bounds memory and the wait after Ctrl-C.
        waiting: deque[Future[Result]] = deque()
        for started, item in enumerate(items):
            waiting.append(pool.submit(work, item))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
            if time.monotonic() - spoke > _PROGRESS_SECONDS:
                say(f"{doing}: {started:,} of {len(items):,}")
                spoke = time.monotonic()
        while waiting:
            yield waiting.popleft().result()
