"""How the front grew while the search ran."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from search.pareto.fronts import is_nondominated, unit_hypervolume, unit_scaled
from search.results.columns import numbers
from search.results.objectives import Objective, log_signed_values

MOST_MOMENTS = 100


def hypervolume_history(
    done: pa.Table, objectives: Sequence[Objective], noise: np.ndarray | None = None
) -> tuple[list[float], list[float]]:
    """Seconds of search, and the hypervolume by then as a share of the latest.

    Costs count on a log scale. The reference point lies a tenth of each objective's range beyond
    the worst completed trial, so values compare within a run and not between runs.
    """
    done = done.sort_by("finished_seconds")
    points = unit_scaled(log_signed_values(done, objectives), noise=noise)
    ends = np.arange(1, len(points) + 1)
    if len(ends) > MOST_MOMENTS:  # Denser at the start, where the front changes most.
        ends = np.unique(np.geomspace(1, len(ends), MOST_MOMENTS).round().astype(int))
    volumes, front = [], points[:0]
    for start, end in zip([0, *ends], ends, strict=False):
        front = np.vstack([front, points[start:end]])
        front = front[is_nondominated(front)]
        volumes.append(unit_hypervolume(front))
    seconds = numbers(done, "finished_seconds")[ends - 1]
    return seconds.tolist(), [volume / volumes[-1] for volume in volumes]
