"""The driver's long jobs, on threads, so that Ray starts and trials train and end meanwhile."""

import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager

from search.report.baselines.cheap import ensure_cheap_baselines
from search.results.folder import Run
from search.scheduling.trials import Trial
from spaces.candidate import Size
from spaces.keys import candidate_of
from trainables.data.cache.build import Cache

WAIT_SECONDS = 0.1  # Without it, Tune's loop would spin while no trial is running.


class Background:
    def __init__(self, cache: Cache, pool: ThreadPoolExecutor, ended: threading.Event) -> None:
        self._cache, self._pool, self._ended = cache, pool, ended
        self._building: tuple[Size, Future[Cache]] | None = None

    def score_baselines(self, run: Run, seconds: float) -> Future[None]:
        return self._pool.submit(ensure_cheap_baselines, run, seconds, self._check)

    def is_cached(self, trial: Trial) -> bool:
        """Whether the trial's arrays are there. Asking starts to build them, one size at a time."""
        wanted = candidate_of(trial.params).size
        if self._building is None:
            self._building = wanted, self._pool.submit(self._cache.build, [wanted], self._check)
        size, building = self._building
        if not wait([building], WAIT_SECONDS).done:
            return False
        self._building = None
        building.result()
        return size == wanted

    def _check(self) -> None:
        if self._ended.is_set():
            raise CancelledError


@contextmanager
def background(cache: Cache) -> Iterator[Background]:
    """Jobs that are unfinished when the block ends stop at their next photo."""
    ended = threading.Event()
    with ThreadPoolExecutor(2) as pool:
        try:
            yield Background(cache, pool, ended)
        finally:
            ended.set()
