"""What every part of the speed benchmark reports, and how it is timed."""

import multiprocessing
import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CPU_TIME = "SEGFRONT_BENCHMARK_CPU_TIME"


@dataclass(frozen=True)
class Timing:
    """One feature on one input, beside its baseline where it has one."""

    feature: str
    input: str
    seconds: float
    baseline: str = ""
    baseline_seconds: float | None = None
    peak_mb: float | None = None


def best_of(action: Callable[[], object], repeats: int = 3) -> float:
    """The shortest time of `repeats` calls."""
    clock = time.process_time if os.environ.get(CPU_TIME) else time.perf_counter
    times = []
    for _ in range(repeats):
        start = clock()
        action()
        times.append(clock() - start)
    return min(times)


def alone(prepare: Callable[[], Callable[[], object]], repeats: int = 1) -> tuple[float, float]:
    """In a new process on one core: the time of the action that `prepare` returns, and peak MB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_timed_here, prepare, repeats).result()


def _timed_here(prepare: Callable[[], Callable[[], object]], repeats: int) -> tuple[float, float]:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    seconds = best_of(prepare(), repeats)
    # Unlike getrusage, this does not start from the parent's peak.
    status = Path("/proc/self/status").read_text()
    return seconds, int(status.split("VmHWM:")[1].split()[0]) / 1024
