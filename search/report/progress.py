"""How the front grew while the search ran."""

from collections.abc import Sequence

import moocore
import numpy as np
import pyarrow as pa

from search.results.columns import numbers
from search.results.objectives import Objective, merits

MOST_MOMENTS = 100
MOST_EXACT_OBJECTIVES = 5  # The exact algorithm is exponential in their number.


def hypervolume_history(
    done: pa.Table, objectives: Sequence[Objective]
) -> tuple[list[float], list[float]]:
    """Seconds of search, and the hypervolume by then as a share of the latest.

    Costs count on a log scale. The reference point lies a tenth of each objective's range beyond
    the worst completed trial, so values compare within a run and not between runs.
    """
    done = done.sort_by("finished_seconds")
    columns = []
    for objective, merit in zip(objectives, merits(done, objectives).T, strict=True):
        merit = -np.log(np.maximum(-merit, 1e-12)) if objective.is_cost else merit
        known = merit[np.isfinite(merit)]
        spread = np.ptp(known) if known.size else 0
        gain = (merit - known.min()) / spread if spread else np.zeros(len(merit))
        columns.append(0.1 + np.maximum(gain, 0))
    points = np.column_stack(columns)

    exact = len(objectives) <= MOST_EXACT_OBJECTIVES
    measure = moocore.hypervolume if exact else _approximate
    ends = np.arange(1, len(points) + 1)
    if len(ends) > MOST_MOMENTS:  # Denser at the start, where the front changes most.
        ends = np.unique(np.geomspace(1, len(ends), MOST_MOMENTS).round().astype(int))
    volumes, front = [], points[:0]
    for start, end in zip([0, *ends], ends, strict=False):
        front = moocore.filter_dominated(np.vstack([front, points[start:end]]), maximise=True)
        volumes.append(measure(front, ref=np.zeros(len(objectives)), maximise=True))
    seconds = numbers(done, "finished_seconds")[ends - 1]
    return seconds.tolist(), [volume / volumes[-1] for volume in volumes]


def _approximate(points: np.ndarray, ref: np.ndarray, maximise: bool) -> float:
    return float(moocore.hv_approx(points, ref=ref, maximise=maximise, nsamples=4096))
