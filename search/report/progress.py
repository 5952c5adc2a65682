"""How the front grew while the search ran, and whether more time would help."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from search.pareto.fronts import is_nondominated, unit_hypervolume, unit_scaled
from search.pareto.noise import LEAST_SIGNAL
from search.report.choices import FEWEST_TRIALS, TOO_FEW, final_scores
from search.report.findings import Findings
from search.results.columns import numbers
from search.results.intervals import objective_noise
from search.results.naming import counted, score_text, title
from search.results.objectives import Objective, log_signed_values
from search.results.status import read_status

MOST_MOMENTS = 100
RECENT = 1 / 3  # The last share of the time, whose gains count as still going on.
LEAST_GROWTH = 0.05  # Of the hypervolume.
FEWEST_TRAININGS = 4  # `train` has one model, so fewer trials tell as much.
STRUCTURAL = ("head", "backbone", "resolution", "scale")

History = tuple[list[float], list[float]]  # Seconds of search, and a value at each.


@dataclass(frozen=True)
class Outlook:
    """The answer to "would more time help?", and the charts behind it."""

    verdict: str
    why: str
    helps: bool
    best: History
    volume: History


def outlook(found: Findings, untried: Mapping[str, list[str]]) -> Outlook:
    """For a run with a completed trial."""
    run, metric, goals = found.run, found.metrics[0], found.run.objectives()
    settings, is_search = run.info["settings"], not run.info.get("start")
    best = _best_so_far(found)
    volume = hypervolume_history(found.done, goals, objective_noise(run, found.done, goals))
    since = (1 - RECENT) * float(np.nanmax(numbers(run.trials, "finished_seconds")))
    gain, growth = _change(best, since), _change(volume, since) * is_search
    is_rising = gain > LEAST_SIGNAL * objective_noise(run, found.done, [metric])[0]
    moved = f"improved by {score_text(gain)}" if gain >= 0.0005 else "did not improve"
    recent = f"In the last third of the time the best {title(metric.name)} {moved}"
    recent += f", and the front as a whole grew by {growth:.0%}." if is_search else "."
    trained = int(np.isfinite(final_scores(run.trials, metric.column)).sum())
    is_whole_grid = settings.get("sampler") == "grid" and read_status(run.path).finished

    if run.judged_on == "test":
        answer = "Cannot tell", "It trained on the validation photos, so no score can say.", False
    elif is_whole_grid and not (settings.get("trials") or settings.get("time")):
        answer = "No", "Every candidate of the grid has been trained.", False
    elif trained < (FEWEST_TRIALS if is_search else FEWEST_TRAININGS) and not is_rising:
        why = f"With {counted(trained, 'trial')} trained in full, a flat line is no plateau."
        answer = TOO_FEW, why, True
    elif is_rising or growth > LEAST_GROWTH:
        answer = "Probably yes", recent, True
    elif untried.keys() & set(STRUCTURAL):
        answer = "Possibly", f"{recent} That is no plateau while models are untried.", True
    else:
        answer = "Probably not", f"{recent} More photos or another space are a better bet.", False
    return Outlook(*answer, best, volume)


def _best_so_far(found: Findings) -> History:
    metric = found.metrics[0]
    seconds: list[float] = []
    scores: list[float] = []
    for row in found.done.sort_by("finished_seconds").to_pylist():
        score = row[found.column(metric)]
        if score is not None and (not scores or metric.sign * (score - scores[-1]) > 0):
            seconds.append(row["finished_seconds"])
            scores.append(score)
    return seconds, scores


def _change(history: History, since: float) -> float:
    seconds, values = history
    return abs(values[-1] - values[max(bisect_right(seconds, since) - 1, 0)]) if values else 0


def hypervolume_history(
    done: pa.Table, objectives: Sequence[Objective], noise: np.ndarray | None = None
) -> History:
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
