"""What the sampler reads of a trial. No user attribute but `progress` is ever looked at."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import moocore
import numpy as np
from optuna.trial import FrozenTrial, TrialState

from search.engine.sampler.encoding import Params
from search.engine.sampler.forecast import Curve

MOST_RECORDS = 256


@dataclass(frozen=True)
class Record:
    params: Params
    curve: Curve
    running: bool
    failed: bool
    seconds: float | None  # Of a whole training, at the pace so far.

    @classmethod
    def of(cls, trial: FrozenTrial, params: Params, signs: np.ndarray, log_cost: float) -> "Record":
        progress = trial.user_attrs.get("progress")
        if not isinstance(progress, dict) or "rungs" not in progress:
            progress = None  # Another study's attribute of the same name.
        scored = trial.state == TrialState.COMPLETE and all(map(math.isfinite, trial.values))
        stopped = trial.state == TrialState.PRUNED and progress is not None
        running = not trial.state.is_finished()
        failed = not (scored or stopped or running)
        seconds = None
        if progress and progress["trained"] and progress["seconds"] > 0:
            seconds = progress["seconds"] * progress["epochs"] / progress["trained"]
        final = trial.values if scored else None
        curve = Curve.of(None if failed else progress, signs, log_cost, final)
        return cls(params, curve, running, failed, seconds)


def front_of(records: Sequence[Record], cost_sign: int) -> list[Record]:
    """The completed records that no other dominates. A `cost_sign` of 0 leaves the cost out."""
    done = [record for record in records if record.curve.final is not None]
    if not done:
        return []
    points = [np.append(r.curve.final, cost_sign * r.curve.log_cost) for r in done]  # type: ignore[arg-type]
    kept = moocore.is_nondominated(np.array(points), maximise=True)
    return [record for record, keep in zip(done, kept, strict=True) if keep]


def most_useful(
    records: Sequence[Record], front: Sequence[Record], rng: np.random.Generator
) -> list[Record]:
    """A bounded choice for the models, in random order: running, on the front, recent, others."""
    shuffled = [records[index] for index in rng.permutation(len(records))]
    if len(records) <= MOST_RECORDS:
        return shuffled
    quarter, on_front = MOST_RECORDS // 4, set(map(id, front))
    wanted = [
        *[record for record in records if record.running][-quarter:],
        *[record for record in shuffled if id(record) in on_front][:quarter],
        *records[-quarter:],
        *shuffled,
    ]
    kept = set(list(dict.fromkeys(map(id, wanted)))[:MOST_RECORDS])
    return [record for record in shuffled if id(record) in kept]
