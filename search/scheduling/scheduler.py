"""Which trial trains next, and what follows from each result.

Whoever has a free slot asks for `next_trial` and calls `start`, and later one of `trained`,
`failed`, `lost` and `requeue`. Once there is no next trial and nothing trains, they call `close`.
"""

import math
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import asdict, replace

import numpy as np

from search.pareto.fronts import is_nondominated
from search.pareto.noise import MOST_MODELS
from search.scheduling.halving import Halving
from search.scheduling.proposer import Problem, Proposer
from search.scheduling.steering import Steering
from search.scheduling.trials import State, Trial, TrialStore
from spaces.catalog.metrics import COSTS
from spaces.errors import SegfrontError
from spaces.settings import KNOWN_COSTS
from trainables.models.cost.flops import Cost
from trainables.training.work import FinalScores, RungResult

FAILURES_TO_GIVE_UP = 4  # With no trial trained at all, this many mean that the fault is general.
LOSSES_TO_FAIL = 4  # Workers lost in a row under one trial mean that it kills them.
RECENT_VALIDATIONS = 8  # The longest of these is the time that is kept for an open-ended trial's.
EARLY_SHARE = 1 / 3  # Of either budget: the most that goes into a survey of the space.
SHORTEST_SECONDS = 3  # With less than this left for its steps, no open-ended trial starts.


class Clock:
    """The search's time, over all its starts. `zero` is when it began, as `now` counts."""

    def __init__(
        self, zero: float, budget: float | None, now: Callable[[], float] = time.monotonic
    ) -> None:
        self._zero, self._now = zero, now
        # Stopping the workers and writing the report come out of the budget too.
        self._end = budget - min(20, 0.15 * budget, 8 + budget / 100) if budget else math.inf

    @property
    def elapsed(self) -> float:
        return self._now() - self._zero

    @property
    def left(self) -> float:
        return self._end - self.elapsed

    @property
    def share_used(self) -> float:
        return self.elapsed / self._end


class AllFailed(SegfrontError):
    def __init__(self, trials: list[Trial]) -> None:
        reasons = Counter(filter(None, (trial.progress.error for trial in trials)))
        lines = "".join(f"\n  {times} x {reason}" for reason, times in reasons.most_common(5))
        super().__init__(f"Every trial so far has failed:{lines}")


class Scheduler:
    def __init__(
        self, problem: Problem, store: TrialStore, clock: Clock, trials: int | None, seed: int
    ) -> None:
        self._problem, self._store, self.clock = problem, store, clock
        self._most_trials = trials or math.inf
        self._seed = seed
        self._steer(self._steering())
        self._scoring_seconds = 0.0
        self._validations: deque[float] = deque([0.0], maxlen=RECENT_VALIDATIONS)
        self._losses: Counter[int] = Counter()
        self._latencies: dict[Cost, float] = {}  # A network has one, whichever worker timed it.
        for trial in store.trials:
            if trial.final:
                self._with_known_latency(trial, trial.final)
            if trial.progress.steps is not None:
                self._validations.append(trial.progress.validation_seconds)
        for trial in store.in_state(State.PAUSED):
            state = State.WAITING if trial.progress.at_rung_end else State.QUEUED
            store.transition(trial.trial_id, state)
        for trial in store.in_state(State.QUEUED):
            parent = trial.origin.parent if trial.origin else None
            if parent is not None and not store.has_weights(store.trials[parent]):
                self.start(trial)
                self._end(
                    trial.trial_id, State.FAILED, f"The weights of its parent, {parent}, are gone."
                )
        # Whether the space has no further candidate.
        self.exhausted = not (store.trials or self._proposer.add_trial(clock.left, is_early=True))

    @property
    def training_seconds_left(self) -> float:
        """After which an open-ended trial must end, so that it can still be scored."""
        return self.clock.left - max(self._validations)

    def latency_ms(self, trial: Trial) -> float | None:
        """If its network has been timed."""
        return self._latencies.get(trial.cost) or self._problem.latency_ms(trial.params)

    def rivals(self, trial: Trial) -> tuple[dict[str, float], ...]:
        """Scores that an open-ended trial must beat on some metric to be scored in full.

        They are those of the completed trials that cost no more, less the noise.
        """
        steering = self._proposer.steering
        names, signs = (
            steering.chosen(self._problem.objectives),
            np.where(steering.chosen(self._problem.maximize), 1, -1),
        )
        is_metric = ~np.isin(names, COSTS)
        if trial.origin is None or "latency_ms" in names:  # Which only a full scoring measures.
            return ()
        costs = [name for name in names if name in KNOWN_COSTS]
        points = np.array(
            [
                steering.chosen(other.steering_values or ())
                for other in self._store.trials
                if other.final
                and other.origin
                and all(getattr(other.cost, name) <= getattr(trial.cost, name) for name in costs)
            ]
        ).reshape(-1, len(names))
        bars = (points * signs - steering.noise)[:, is_metric]
        metrics = np.compress(is_metric, names).tolist()
        best = bars[is_nondominated(bars)] * signs[is_metric]
        return tuple(dict(zip(metrics, bar, strict=True)) for bar in best.tolist())

    def next_trial(self, slots: int) -> Trial | None:
        """The queued trial for a free slot, out of about `slots`. It stays first until started."""
        if self.clock.left <= 0:
            return None
        if queued := self._store.in_state(State.QUEUED):
            return queued[0]
        left = self.clock.left - self._scoring_seconds
        spent = len(self._store.trials) >= self._most_trials
        if self._problem.is_open_ended:  # Such a trial can end at any step, so any time serves.
            left = self.training_seconds_left
            has_room = left > SHORTEST_SECONDS
        else:
            has_room = self._halving.has_room(left, slots)
        closing = self.exhausted or spent or not has_room
        if (promoted := self._halving.promotion(closing, left)) is not None:
            return self._store.transition(promoted, State.QUEUED)
        if closing:
            return None
        used = max(self.clock.share_used, len(self._store.trials) / self._most_trials)
        self.exhausted = self._proposer.add_trial(left, used < EARLY_SHARE, slots) is None
        return self.next_trial(slots)

    def start(self, trial: Trial) -> int:
        """Returns the epoch up to which it is to train."""
        return self._stop_epoch(self._store.transition(trial.trial_id, State.TRAINING))

    def trained(self, trial_id: int, result: RungResult, checkpoint: str | None = None) -> None:
        trial = self._store.trials[trial_id]
        final = result.final and self._with_known_latency(trial, result.final)
        self._losses.pop(trial_id, None)
        old = trial.progress
        curve, rungs = (*old.curve, *result.curve), old.rungs
        at_rung_end = not final and self._stop_epoch(trial) == result.trained < old.epochs
        last, has_ended = curve[-1] if curve else {}, result.steps is not None
        partial = [last] if at_rung_end or has_ended else []
        for scores in partial + ([final.columns] if final else []):
            known = scores | asdict(trial.cost)
            values = [known.get(n if n in COSTS else f"val_{n}") for n in self._problem.objectives]
            reading = {"epoch": result.trained, "swept_iou": last.get("val_swept_iou")}
            rungs = (*rungs, reading | {"values": values})
        state = State.WAITING if at_rung_end else State.PRUNED if has_ended else State.QUEUED
        state = State.COMPLETED if final else state
        self._store.transition(
            trial_id,
            state,
            final,
            trained=result.trained,
            seconds=old.seconds + result.seconds,
            validation_seconds=old.validation_seconds + result.validation_seconds,
            rungs=rungs,
            curve=curve,
            checkpoint=checkpoint,
            at_rung_end=at_rung_end,
            steps=result.steps,
            finished_seconds=self.clock.elapsed if state.is_finished else None,
        )
        if final:
            self._scoring_seconds = final.seconds
            if (steering := self._steering()) == self._proposer.steering:
                self._proposer.steering = self._halving.steering = steering  # With newer noise.
            else:
                self._steer(steering)
        if has_ended:
            self._validations.append(result.validation_seconds)
            self.exhausted = False  # It can now train on.
        for loser in self._halving.to_prune() if final or at_rung_end else ():
            self._end(loser, State.PRUNED)

    def failed(self, trial_id: int, reason: str) -> None:
        self._end(trial_id, State.FAILED, reason)
        failures = sum(trial.state is State.FAILED for trial in self._store.trials)
        if failures >= FAILURES_TO_GIVE_UP and self._store.is_blank:
            raise AllFailed(self._store.trials)

    def lost(self, trial_id: int, reason: str) -> None:
        """The worker is gone, which may be the trial's doing. It goes on from its last save."""
        self._losses[trial_id] += 1
        if self._losses[trial_id] < LOSSES_TO_FAIL:
            self.requeue(trial_id)
        else:
            self.failed(trial_id, f"Its worker died {LOSSES_TO_FAIL} times in a row: {reason}")

    def requeue(self, trial_id: int, **progress: int) -> None:
        """The rung is to be trained again, and that is not held against the trial."""
        self._store.transition(trial_id, State.QUEUED, None, **progress)

    def close(self) -> None:
        """Settle the unfinished trials. Under a time budget all stay, for a longer one."""
        is_over = self.clock.left == math.inf and any(trial.final for trial in self._store.trials)
        for trial in list(self._store.unfinished.values()):
            if trial.state is State.WAITING and is_over:
                self._end(trial.trial_id, State.PRUNED)
            else:
                self._store.transition(trial.trial_id, State.PAUSED)

    def _with_known_latency(self, trial: Trial, final: FinalScores) -> FinalScores:
        if (timed := final.columns.get("latency_ms")) is None:
            return final
        known = self._latencies.setdefault(trial.cost, timed)
        return replace(final, columns=final.columns | {"latency_ms": known})

    def _steering(self) -> Steering:
        completed = [trial for trial in self._store.trials if trial.final][-MOST_MODELS:]
        objectives, noise = self._problem.objectives, self._problem.noise(completed)
        if noise is None:
            return Steering.by_all(len(objectives))
        values = np.array([trial.values for trial in completed], float).reshape(-1, len(objectives))
        return Steering.of(objectives, values, noise)

    def _steer(self, steering: Steering) -> None:
        """The sampler and halving see no other objectives. Both learn all anew from the store."""
        problem, store = self._problem, self._store
        self._proposer = Proposer(problem, store, self._seed, steering)
        beliefs, is_priced = self._proposer.beliefs, problem.cost_is_objective
        self._halving = Halving(
            store, problem.maximize, problem.price, is_priced, beliefs, steering
        )

    def _stop_epoch(self, trial: Trial) -> int:
        rungs = self._problem.rungs(trial.params)
        return next((epoch for epoch in rungs if epoch > trial.progress.trained), rungs[-1])

    def _end(self, trial_id: int, state: State, error: str | None = None) -> None:
        self._store.transition(trial_id, state, error=error, finished_seconds=self.clock.elapsed)
