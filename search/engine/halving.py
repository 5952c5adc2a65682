"""Asynchronous halving over several objectives: which waiting trials train on, and which stop.

A trial trains to its next rung and waits. Its final scores are forecast, and it is promoted for
the hypervolume that it is expected to add, so it only competes with trials that cost no more.

`progress` is a trial's record so far:

    {"trained": epochs so far, "epochs": planned, "seconds": training seconds so far,
     "rungs": [{"epoch": e, "swept_iou": x, "values": [each objective, None where unknown]}, ...]}

A planner with a free slot does this, and ends once it has no work to give and nothing is training:

    closing = no trials or configurations are left, or not halving.has_room(seconds_left, slots)
    trial_id = halving.promotion(closing, seconds_left)
    train that trial on, or else, unless closing, a new one; `tell` each change of state
    after each result, stop `halving.hopeless()`; at the end, stop all that still wait
"""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import moocore
import numpy as np
from scipy.special import ndtr

from search.engine.sampler.costs import log_of
from search.engine.sampler.forecast import Belief, Curve, Progress, forecast
from search.engine.sampler.hypervolume import (
    OpenRegion,
    Tail,
    known_excess,
    normal_excess,
    reference_point,
    volume,
)

State = Literal["training", "waiting", "completed", "stopped", "failed"]

FIRST_RUNG_STEPS = 32  # Scores before this many optimiser steps say too little.
GROWTH = 3  # From one rung to the next, roughly.
ARRIVALS = 4  # The latest new trials, which show what another would be worth.
PROMISING, HOPELESS, SURE = 0.05, 0.001, 0.9  # Chances of ending on the front.
WORTH_FINISHING, WORTH_RESERVING = 0.001, 0.005  # Shares of the hypervolume.
MOST_WAITING = 32
MOST_CURVES = 128  # The forecasts learn from this many of the latest ended trials.
SLACK, RUNG_OVERHEAD = 1.15, 0.5  # A factor and seconds, added to each estimate of time left.


def rung_epochs(epochs: int, steps_per_epoch: int) -> tuple[int, ...]:
    """The epochs after which a trial is judged. The last is `epochs`."""
    first = max(math.ceil(FIRST_RUNG_STEPS / max(steps_per_epoch, 1)), round(epochs / GROWTH**3))
    if 2 * first > epochs:
        return (epochs,)
    count = round(math.log(epochs / first, GROWTH))
    return tuple(round(first * (epochs / first) ** (rung / count)) for rung in range(count + 1))


@dataclass(frozen=True)
class _Trial:
    state: State
    curve: Curve
    spent: float  # Seconds so far,
    rest: float  # and from there to the end.


@dataclass(frozen=True)
class _Prospect:
    trial_id: int
    gain: float  # Expected, as a share of the hypervolume in sight.
    chance: float
    rest: float


class Halving:
    """The state of every trial, and what follows from it. To resume, `tell` each trial again.

    `maximize` has each objective's direction. With `cost_is_objective`, the last objective is the
    `cost` that `tell` gets. With `beliefs`, which a `ParetoSampler` keeps up to date, a slow
    starter whose relatives did well is not judged by its early scores alone.
    """

    def __init__(
        self,
        maximize: Sequence[bool],
        cost_is_objective: bool = True,
        beliefs: Mapping[int, Belief] | None = None,
    ) -> None:
        self._beliefs = {} if beliefs is None else beliefs
        signs = np.where(maximize, 1, -1)
        known = cost_is_objective and len(signs) > 1
        self._signs, self._cost_sign = (signs[:-1], int(signs[-1])) if known else (signs, 0)
        self._open: dict[int, _Trial] = {}
        self._recent: dict[int, Curve] = {}
        self._front = np.empty((0, len(signs)))
        self._arrived: set[int] = set()
        self._arrivals: deque[tuple[float, float]] = deque(maxlen=ARRIVALS)  # Gain and seconds.
        self._durations: deque[float] = deque(maxlen=MOST_CURVES)
        self._outlook: tuple[dict[int, np.ndarray], dict[int, np.ndarray], np.ndarray] | None = None

    def tell(self, trial_id: int, state: State, cost: float, progress: Progress | None) -> None:
        """Record a trial's state. A completed trial's last rung holds its final values."""
        spent = rest = 0.0
        final = None
        if progress and progress["rungs"]:
            spent, trained = progress["seconds"], progress["trained"]
            rest = spent / max(trained, 1) * max(progress["epochs"] - trained, 0)
            final = progress["rungs"][-1]["values"] if state == "completed" else None
        curve = Curve.of(progress, self._signs, log_of(cost), final)
        if state in ("training", "waiting"):
            self._open[trial_id] = _Trial(state, curve, spent, rest)
        else:
            self._open.pop(trial_id, None)
            self._arrived.discard(trial_id)
            if spent and progress and progress["trained"]:
                self._durations.append(spent + rest)
        if state in ("completed", "stopped") and curve.readings:
            self._remember(trial_id, curve)
        self._outlook = None

    def promotion(self, closing: bool = False, seconds_left: float = math.inf) -> int | None:
        """The waiting trial to train on now, if any. It can finish within `seconds_left`.

        It must promise as much hypervolume a second as a new trial does, so where early scores
        say little, trials simply train on. Once `closing`, all that deserve it are finished.
        """
        rivals = self._training()
        prospects = self._prospects(rivals)
        for new in (prospect for prospect in prospects if prospect.trial_id not in self._arrived):
            self._arrived.add(new.trial_id)
            self._arrivals.append((new.gain, self._open[new.trial_id].spent + new.rest))
        best = self._best(prospects, rivals, seconds_left, WORTH_FINISHING if closing else 0)
        if best is None:
            return None
        gain, seconds = np.sum(self._arrivals, axis=0)
        return best.trial_id if closing or best.gain * seconds >= gain * best.rest else None

    def hopeless(self) -> list[int]:
        """The waiting trials to stop: completed ones beat them, or too many better ones wait."""
        prospects = sorted(self._prospects([]), key=lambda p: (p.chance < SURE, -p.gain))
        alive = [prospect.trial_id for prospect in prospects if prospect.chance >= HOPELESS]
        return sorted({prospect.trial_id for prospect in prospects} - set(alive[:MOST_WAITING]))

    def has_room(self, seconds_left: float, slots: int) -> bool:
        """Whether a new trial could finish, beside those in training and the finalists."""
        if seconds_left == math.inf:
            return True
        rivals = self._training()
        free = seconds_left * slots - sum(_padded(self._open[rival].rest) for rival in rivals)
        whole = [*self._durations, *(t.spent + t.rest for t in self._open.values() if t.spent)]
        needed = _padded(float(np.quantile(whole, 0.25))) if whole else 0.0
        if min(free, seconds_left) <= needed:
            return False
        if free - sum(_padded(trial.rest) for trial in self._open.values()) > needed:
            return True
        while free > needed:
            best = self._best(self._prospects(rivals), rivals, seconds_left, WORTH_RESERVING)
            if best is None:
                break
            free -= _padded(best.rest)
            rivals.append(best.trial_id)
        return free > needed

    def _training(self) -> list[int]:
        return [trial_id for trial_id, trial in self._open.items() if trial.state == "training"]

    def _remember(self, trial_id: int, curve: Curve) -> None:
        self._recent[trial_id] = curve
        if len(self._recent) > MOST_CURVES:
            # Completed curves teach the most, so they may keep half of the places.
            done = [i for i, own in self._recent.items() if own.final is not None]
            stopped = [i for i, own in self._recent.items() if own.final is None]
            del self._recent[max(done, stopped, key=len)[0]]
        if curve.final is not None and np.isfinite(curve.final).all():
            points = np.vstack([self._front, self._point(curve.final, curve)])
            padded = np.column_stack([points, np.zeros(len(points))])  # moocore needs two axes.
            self._front = points[moocore.is_nondominated(padded, maximise=True)]

    def _point(self, scores: np.ndarray, curve: Curve) -> np.ndarray:
        return np.append(scores, self._cost_sign * curve.log_cost) if self._cost_sign else scores

    def _best(
        self, prospects: list[_Prospect], rivals: list[int], seconds_left: float, least: float
    ) -> _Prospect | None:
        in_time = [prospect for prospect in prospects if _padded(prospect.rest) <= seconds_left]
        deserving = [
            p for p in in_time if p.chance >= SURE or (p.chance >= PROMISING and p.gain >= least)
        ]
        if not deserving and not rivals and not len(self._front):  # Something must finish.
            deserving = in_time
        return max(deserving, key=lambda p: p.gain / max(p.rest, 1e-9), default=None)

    def _prospects(self, rivals: list[int]) -> list[_Prospect]:
        """Each waiting trial against the front and the forecasts of `rivals`."""
        waiting = [i for i, t in self._open.items() if t.state == "waiting" and i not in rivals]
        if not waiting:
            return []
        points, sds, reference = self._outlook = self._outlook or self._forecast()
        held = np.vstack([self._front, *(points[rival] for rival in rivals if rival in points)])
        region = OpenRegion(held, reference)
        mean = np.transpose([points[trial_id] for trial_id in waiting])
        sd = np.transpose([sds[trial_id] for trial_id in waiting])
        gains: list[Tail] = [partial(normal_excess, *axis) for axis in zip(mean, sd, strict=False)]
        chances: list[Tail] = [
            partial(_survival, *axis) for axis in zip(mean, sd, reference, strict=False)
        ]
        if self._cost_sign:
            gains.append(known_excess(mean[-1]))
            chances.append(lambda levels: (mean[-1] > levels[:, None]).astype(float))
        in_sight = volume(np.vstack([held, mean.T]), reference)
        gain, chance = region.integrate(gains) / in_sight, region.integrate(chances)
        return [
            _Prospect(trial_id, gain[index], chance[index], self._open[trial_id].rest)
            for index, trial_id in enumerate(waiting)
        ]

    def _forecast(self) -> tuple[dict[int, np.ndarray], dict[int, np.ndarray], np.ndarray]:
        """Each trial's expected point and its uncertainty, and the reference point."""
        curves = self._recent | {
            i: t.curve for i, t in self._open.items() if t.curve.readings or t.state == "waiting"
        }
        outlook = forecast(list(curves.values()), len(self._signs))
        given = [outlook.given(row, self._beliefs.get(i)) for row, i in enumerate(curves)]
        mean, variance = np.swapaxes(given, 0, 1)
        sd = np.where(np.isnan(mean), 1, np.maximum(np.sqrt(variance), 1e-12))
        mean = np.nan_to_num(mean)  # An objective that no trial has shown yet decides nothing.
        points = {i: self._point(row, curves[i]) for i, row in zip(curves, mean, strict=True)}
        reference = reference_point(np.vstack([self._front, *points.values()]))
        return points, dict(zip(curves, sd, strict=True)), reference


def _survival(mean: np.ndarray, sd: np.ndarray, floor: float, levels: np.ndarray) -> np.ndarray:
    """P(y > level), but falling short of the reference point is no reason to stop a model."""
    return np.where(levels[:, None] > floor, ndtr((mean - levels[:, None]) / sd), 1)


def _padded(seconds: float) -> float:
    return SLACK * seconds + RUNG_OVERHEAD
