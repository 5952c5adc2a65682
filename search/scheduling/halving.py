"""Asynchronous halving over several objectives: which waiting trials train on, or are pruned.

A trial trains to its next rung and waits. Its final scores are forecast, and it is promoted for
the hypervolume that it is expected to add, so it only competes with trials that cost no more.
The rungs are those of ASHA (Li et al., 2020), whose fixed share of promotions this replaces.
"""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from scipy.special import ndtr

from search.pareto.forecast import Belief, Curve, forecast
from search.pareto.fronts import is_nondominated, log_of, reference_point
from search.pareto.hypervolume import (
    BoxDecomposition,
    Tail,
    known_excess,
    normal_excess,
    volume,
)
from search.scheduling.steering import Steering
from search.scheduling.trials import State, Trial, TrialStore
from trainables.models.cost.flops import Cost

FIRST_RUNG_STEPS = 32  # Scores before this many optimiser steps say too little.
GROWTH = 3  # ASHA's reduction factor. Less validates more often; more prunes later.
ARRIVALS = 4  # The latest new trials show what another would be worth. Fewer are noisier.
# Chances of ending on the front: from which a trial may be promoted, and below which it is pruned.
# Lower ones lose fewer slow starters, and save less.
PROMISING, HOPELESS = 0.05, 0.001
# Shares of the hypervolume: for which a trial is finished at the end, and for which time is kept.
WORTH_FINISHING, WORTH_RESERVING = 0.001, 0.005
MOST_WAITING = 32  # Each holds a checkpoint on disk, and adds to the time of every decision.
MOST_CURVES = 128  # The forecasts learn from the latest finished trials. More take longer.
# A factor and seconds added to each estimate of time left: idle time against missed deadlines.
SLACK, RUNG_OVERHEAD = 1.15, 0.5


def rung_epochs(epochs: int, steps_per_epoch: int) -> tuple[int, ...]:
    """The epochs after which a trial is judged. The last is `epochs`."""
    first = max(math.ceil(FIRST_RUNG_STEPS / max(steps_per_epoch, 1)), round(epochs / GROWTH**3))
    if 2 * first > epochs:
        return (epochs,)
    count = round(math.log(epochs / first, GROWTH))
    return tuple(round(first * (epochs / first) ** (rung / count)) for rung in range(count + 1))


@dataclass(frozen=True)
class _Prospect:
    trial_id: int
    gain: float  # Expected, as a share of the hypervolume in sight.
    chance: float
    rest: float


class Halving:
    """`maximize` has each objective's direction. With `cost_is_objective`, the last is the `price`.

    With `beliefs`, which a `ParetoSampler` keeps up to date, a slow starter whose relatives did
    well is not judged by its early scores alone.
    """

    def __init__(
        self,
        store: TrialStore,
        maximize: Sequence[bool],
        price: Callable[[Cost], float],
        cost_is_objective: bool,
        beliefs: Mapping[int, Belief],
        steering: Steering | None = None,
    ) -> None:
        self.steering = steering or Steering.by_all(len(maximize))
        self._store, self._changes = store, store.watch()
        self._price, self._beliefs = price, beliefs
        signs = np.where(self.steering.chosen(maximize), 1, -1)
        known = cost_is_objective and len(signs) > 1
        self._signs, self._cost_sign = (signs[:-1], int(signs[-1])) if known else (signs, 0)
        self._curve = lru_cache(4 * MOST_CURVES)(self._curve_of)
        # What the finished trials have taught.
        self._recent: dict[int, Curve] = {}
        self._front = np.empty((0, len(signs)))
        self._durations: deque[float] = deque(maxlen=MOST_CURVES)
        self._arrived: set[int] = set()
        self._arrivals: deque[tuple[float, float]] = deque(maxlen=ARRIVALS)  # Gain and seconds.
        self._outlook: tuple[dict[int, np.ndarray], dict[int, np.ndarray], np.ndarray] | None = None

    def promotion(self, closing: bool = False, seconds_left: float = math.inf) -> int | None:
        """The waiting trial to train on now, if any. It can finish within `seconds_left`.

        It must promise as much hypervolume a second as a new trial does, so where early scores
        say little, trials simply train on. Once `closing`, all that deserve it are finished.
        """
        self._catch_up()
        rivals = self._training()
        prospects = self._prospects(rivals)
        for new in (prospect for prospect in prospects if prospect.trial_id not in self._arrived):
            self._arrived.add(new.trial_id)
            self._arrivals.append((new.gain, sum(_seconds(self._store.trials[new.trial_id]))))
        best = self._best(prospects, rivals, seconds_left, WORTH_FINISHING if closing else 0)
        if best is None:
            return None
        gain, seconds = np.sum(self._arrivals, axis=0)
        return best.trial_id if closing or best.gain * seconds >= gain * best.rest else None

    def to_prune(self) -> list[int]:
        """The waiting trials that completed ones beat, or that too many waiting ones do."""
        self._catch_up()
        prospects = sorted(self._prospects([]), key=lambda p: -p.gain)
        alive = [prospect.trial_id for prospect in prospects if prospect.chance >= HOPELESS]
        return sorted({prospect.trial_id for prospect in prospects} - set(alive[:MOST_WAITING]))

    def has_room(self, seconds_left: float, slots: int) -> bool:
        """Whether a new trial could finish, beside those in training and the finalists."""
        if seconds_left == math.inf:
            return True
        self._catch_up()
        rivals = self._training()
        times = {i: _seconds(trial) for i, trial in self._store.unfinished.items()}
        free = seconds_left * slots - sum(_padded(times[rival][1]) for rival in rivals)
        whole = [*self._durations, *(spent + rest for spent, rest in times.values() if spent)]
        needed = _padded(float(np.quantile(whole, 0.25))) if whole else 0.0
        if min(free, seconds_left) <= needed:
            return False
        if free - sum(_padded(rest) for _, rest in times.values()) > needed:
            return True
        while free > needed:
            best = self._best(self._prospects(rivals), rivals, seconds_left, WORTH_RESERVING)
            if best is None:
                break
            free -= _padded(best.rest)
            rivals.append(best.trial_id)
        return free > needed

    def _training(self) -> list[int]:
        return sorted(t.trial_id for t in self._store.in_state(State.QUEUED, State.TRAINING))

    def _catch_up(self) -> None:
        for _, trial in self._changes():
            self._outlook = None
            if trial.state.is_finished:
                spent, rest = _seconds(trial)
                if spent and trial.progress.trained:
                    self._durations.append(spent + rest)
                if trial.state is not State.FAILED and (curve := self._curve_of(trial)).readings:
                    self._remember(trial.trial_id, curve)

    def _curve_of(self, trial: Trial) -> Curve:
        log_cost = log_of(self._price(trial.cost))
        final = trial.steering_values and self.steering.chosen(trial.steering_values)
        return Curve.of(self.steering.progress(trial.progress), self._signs, log_cost, final)

    def _remember(self, trial_id: int, curve: Curve) -> None:
        self._recent[trial_id] = curve
        if len(self._recent) > MOST_CURVES:
            # Completed curves teach the most, so they may keep half of the places.
            done = [i for i, own in self._recent.items() if own.final is not None]
            pruned = [i for i, own in self._recent.items() if own.final is None]
            del self._recent[max(done, pruned, key=len)[0]]
        if curve.final is not None and np.isfinite(curve.final).all():
            points = np.vstack([self._front, self._point(curve.final, curve)])
            self._front = points[is_nondominated(points)]

    def _point(self, scores: np.ndarray, curve: Curve) -> np.ndarray:
        return np.append(scores, self._cost_sign * curve.log_cost) if self._cost_sign else scores

    def _best(
        self, prospects: list[_Prospect], rivals: list[int], seconds_left: float, least: float
    ) -> _Prospect | None:
        in_time = [prospect for prospect in prospects if _padded(prospect.rest) <= seconds_left]
        deserving = [p for p in in_time if p.chance >= PROMISING and p.gain >= least]
        if not deserving and not rivals and not len(self._front):  # Something must finish.
            deserving = in_time
        return max(deserving, key=lambda p: p.gain / max(p.rest, 1e-9), default=None)

    def _prospects(self, rivals: list[int]) -> list[_Prospect]:
        """Each waiting trial against the front and the forecasts of `rivals`."""
        waiting = sorted({t.trial_id for t in self._store.in_state(State.WAITING)} - set(rivals))
        if not waiting:
            return []
        points, sds, reference = self._outlook = self._outlook or self._forecast()
        held = np.vstack([self._front, *(points[rival] for rival in rivals if rival in points)])
        region = BoxDecomposition(held, reference)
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
            _Prospect(
                trial_id, gain[index], chance[index], _seconds(self._store.trials[trial_id])[1]
            )
            for index, trial_id in enumerate(waiting)
        ]

    def _forecast(self) -> tuple[dict[int, np.ndarray], dict[int, np.ndarray], np.ndarray]:
        """Each trial's expected point and its uncertainty, and the reference point."""
        curves = self._recent | {
            i: self._curve(t) for i, t in sorted(self._store.unfinished.items()) if t.progress.rungs
        }
        outlook = forecast(list(curves.values()), len(self._signs))
        given = [outlook.given(row, self._beliefs.get(i)) for row, i in enumerate(curves)]
        mean, variance = np.swapaxes(given, 0, 1)
        sd = np.where(np.isnan(mean), 1, np.maximum(np.sqrt(variance), 1e-12))
        mean = np.nan_to_num(mean)  # An objective that no trial has shown yet decides nothing.
        points = {i: self._point(row, curves[i]) for i, row in zip(curves, mean, strict=True)}
        reference = reference_point(np.vstack([self._front, *points.values()]), self.steering.noise)
        return points, dict(zip(curves, sd, strict=True)), reference


def _survival(mean: np.ndarray, sd: np.ndarray, floor: float, levels: np.ndarray) -> np.ndarray:
    """P(y > level), but falling short of the reference point is no reason to stop a model."""
    return np.where(levels[:, None] > floor, ndtr((mean - levels[:, None]) / sd), 1)


def _seconds(trial: Trial) -> tuple[float, float]:
    """Its training so far, and from there to the end. Both count as 0 until its first rung."""
    progress = trial.progress
    spent = progress.seconds if progress.rungs else 0.0
    return spent, spent / max(progress.trained, 1) * max(progress.epochs - progress.trained, 0)


def _padded(seconds: float) -> float:
    return SLACK * seconds + RUNG_OVERHEAD
