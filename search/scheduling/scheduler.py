"""Which trial trains next, and what follows from each result.

Whoever has a free slot asks for `next_trial` and calls `start`, and later one of `trained`,
`failed`, `lost` and `requeue`. Once there is no next trial and nothing trains, they call `close`.
"""

import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict

from search.scheduling.halving import Halving
from search.scheduling.proposer import Problem, Proposer
from search.scheduling.trials import State, Trial, TrialStore
from spaces.catalog.metrics import COSTS
from spaces.errors import SegfrontError
from trainables.training.work import RungResult

FAILURES_TO_GIVE_UP = 4  # With no trial trained at all, this many mean that the fault is general.
LOSSES_TO_FAIL = 4  # Workers lost in a row under one trial mean that it kills them.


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
        self._proposer = Proposer(problem, store, seed)
        self._halving = Halving(
            store,
            problem.maximize,
            problem.price,
            problem.cost_is_objective,
            self._proposer.beliefs,
        )
        self._scoring_seconds = 0.0
        self._losses: Counter[int] = Counter()
        for trial in store.in_state(State.PAUSED):
            state = State.WAITING if trial.progress.at_rung_end else State.QUEUED
            store.transition(trial.trial_id, state)
        # Whether the space has no further candidate.
        self.exhausted = not (store.trials or self._proposer.add_trial(clock.left))

    def next_trial(self, slots: int) -> Trial | None:
        """The queued trial for a free slot, out of about `slots`. It stays first until started."""
        if self.clock.left <= 0:
            return None
        if queued := self._store.in_state(State.QUEUED):
            return queued[0]
        left = self.clock.left - self._scoring_seconds
        spent = len(self._store.trials) >= self._most_trials
        closing = self.exhausted or spent or not self._halving.has_room(left, slots)
        if (promoted := self._halving.promotion(closing, left)) is not None:
            return self._store.transition(promoted, State.QUEUED)
        if closing:
            return None
        self.exhausted = self._proposer.add_trial(left) is None
        return self.next_trial(slots)

    def start(self, trial: Trial) -> int:
        """Returns the epoch up to which it is to train."""
        return self._stop_epoch(self._store.transition(trial.trial_id, State.TRAINING))

    def trained(self, trial_id: int, result: RungResult, checkpoint: str | None = None) -> None:
        trial, final = self._store.trials[trial_id], result.final
        self._losses.pop(trial_id, None)
        old = trial.progress
        curve, rungs = (*old.curve, *result.curve), old.rungs
        at_rung_end = not final and self._stop_epoch(trial) == result.trained < old.epochs
        if final or at_rung_end:
            last = curve[-1] if curve else {}
            known = (final.columns if final else last) | asdict(trial.cost)
            values = [known.get(n if n in COSTS else f"val_{n}") for n in self._problem.objectives]
            reading = {"epoch": result.trained, "swept_iou": last.get("val_swept_iou")}
            rungs = (*rungs, reading | {"values": values})
        self._store.transition(
            trial_id,
            State.COMPLETED if final else State.WAITING if at_rung_end else State.QUEUED,
            final,
            trained=result.trained,
            seconds=old.seconds + result.seconds,
            validation_seconds=old.validation_seconds + result.validation_seconds,
            rungs=rungs,
            curve=curve,
            checkpoint=checkpoint,
            at_rung_end=at_rung_end,
            finished_seconds=self.clock.elapsed if final else None,
        )
        if final:
            self._scoring_seconds = final.seconds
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

    def _stop_epoch(self, trial: Trial) -> int:
        rungs = self._problem.rungs(trial.params)
        return next((epoch for epoch in rungs if epoch > trial.progress.trained), rungs[-1])

    def _end(self, trial_id: int, state: State, error: str | None = None) -> None:
        self._store.transition(trial_id, state, error=error, finished_seconds=self.clock.elapsed)
