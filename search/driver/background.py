"""The driver's long jobs, on threads, so that Ray starts and trials train and end meanwhile."""

import os
import sys
import threading
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait

from search.report.baselines.cheap import ensure_cheap_baselines
from search.results.folder import Run
from search.scheduling.trials import Trial
from spaces.candidate import Size
from spaces.keys import candidate_of
from trainables.data.cache.build import Cache

WAIT_SECONDS = 0.1  # Without it, Tune's loop would spin while no trial is running.
# Ray's workers have a niceness of 15, so threads at the driver's own would starve them.
CACHING_NICENESS, BASELINE_NICENESS = 15, 19


class Background:
    def __init__(self, cache: Cache) -> None:
        self._cache, self._ended = cache, threading.Event()
        self._caching, self._scoring = _thread(CACHING_NICENESS), _thread(BASELINE_NICENESS)
        self._building: tuple[Size, Future[Cache]] | None = None

    def score_baselines(self, run: Run, seconds: float) -> Future[None]:
        return self._scoring.submit(ensure_cheap_baselines, run, seconds, self._check)

    def is_cached(self, trial: Trial) -> bool:
        """Whether the trial's arrays are there. Asking starts to build them, one size at a time."""
        wanted = candidate_of(trial.params).size
        if self._building is None:
            self._building = wanted, self._caching.submit(self._cache.build, [wanted], self._check)
        size, building = self._building
        if not wait([building], WAIT_SECONDS).done:
            return False
        self._building = None
        building.result()
        return size == wanted

    def close(self) -> None:
        """Unfinished jobs stop at their next photo."""
        self._ended.set()
        self._caching.shutdown()
        self._scoring.shutdown()

    def _check(self) -> None:
        if self._ended.is_set():
            raise CancelledError


def _thread(niceness: int) -> ThreadPoolExecutor:
    def give_way() -> None:
        if sys.platform == "linux":  # Elsewhere it would hold for the whole process.
            os.nice(max(niceness - os.nice(0), 0))

    return ThreadPoolExecutor(1, initializer=give_way)
