"""The baselines that every run gets: tuned on training photos, then scored like a trial."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import TypeVar

import numpy as np

from search.report.pairs import Grid, Row, read_pair, scored_pairs
from search.results.baselines import CHEAP, Label, path_of, write_baseline
from search.results.folder import Run
from search.results.naming import command
from spaces.catalog.metrics import METRICS
from spaces.errors import SegfrontError
from trainables.baselines.filters import Filter
from trainables.baselines.tuning import Counts, best_filters, level_counts
from trainables.metrics.scoring import score
from trainables.parallel import map_with_progress, usable_cores

logger = logging.getLogger(__name__)

TUNING_PIXELS, FEWEST_TUNED, MOST_TUNED = 3e6, 6, 24
Result = TypeVar("Result")


def ensure_cheap_baselines(
    run: Run, seconds: float = math.inf, check_interrupt: Callable[[], None] = lambda: None
) -> None:
    """Score and store them within `seconds`, unless the run has them. A failure is only logged."""
    if all(path_of(run.path, name).exists() for name in CHEAP):
        return
    try:
        _score(run, _Deadline(time.monotonic() + seconds, check_interrupt))
    except TimeoutError:
        logger.info(
            "The baselines would take too much of --time. "
            f"`{command('report', run.path)}` scores them afterwards."
        )
    except (SegfrontError, FileNotFoundError, PermissionError) as error:
        logger.info(f"Warning: the baselines cannot be scored. {error}")


@dataclass(frozen=True)
class _Deadline:
    end: float
    check_interrupt: Callable[[], None]

    def map(self, work: Callable[[Row], Result], pairs: list[Row], doing: str) -> list[Result]:
        """Raises `TimeoutError` as soon as the pace shows that the work would end too late."""
        results: list[Result] = []
        started, coming = time.monotonic(), map_with_progress(work, pairs, doing)
        while len(results) < len(pairs):
            self.check_interrupt()
            # Threads deliver their first results together, so those say little of the pace.
            is_steady = len(results) >= 2 * usable_cores()
            factor = len(pairs) / len(results) if is_steady else 1
            if started + factor * (time.monotonic() - started) > self.end:
                raise TimeoutError
            results.append(next(coming))
        return results


def _score(run: Run, deadline: _Deadline) -> None:
    pairs, grid = scored_pairs(run), Grid(run)
    if not pairs:
        return
    filters = (Filter("everything"), *_tuned(run, grid, deadline))
    # As for a trial that is not scored in full: the skeleton of a large solid mask takes seconds.
    metrics = [
        name
        for name in run.info["metrics"]
        if name in METRICS and (METRICS[name].cheap or name in run.info["objectives"])
    ]

    def scored(pair: Row) -> list[Row]:
        photo, true = read_pair(run, pair)
        photo, truth = grid.photo(photo), grid.truth(true)
        return [pair | score(truth, each.mask(photo), metrics) for each in filters]

    rows = deadline.map(scored, pairs, "Scoring the baselines")
    for name, each, column in zip(CHEAP, filters, zip(*rows, strict=True), strict=True):
        label = Label(name, each.describe(), filter=asdict(each), resolution=grid.square)
        write_baseline(run.path, label, list(column), metrics)


def _tuned(run: Run, grid: Grid, deadline: _Deadline) -> tuple[Filter, Filter]:
    training = [pair for pair in run.pairs() if pair["split"] == "train"]
    pixels = math.prod(grid.photo(read_pair(run, training[0])[0]).shape[:2])
    count = min(int(np.clip(TUNING_PIXELS / pixels, FEWEST_TUNED, MOST_TUNED)), len(training))

    def counted(pair: Row) -> Counts:
        photo, true = read_pair(run, pair)
        return level_counts(grid.photo(photo), grid.truth(true), TUNING_PIXELS / count)

    chosen = [training[place * len(training) // count] for place in range(count)]
    return best_filters(deadline.map(counted, chosen, "Tuning the baselines"))
