"""Which trial trains next, and what follows from each result. No Ray."""

import math
import time
from collections import Counter, deque
from dataclasses import asdict, replace

from search.engine.brief import Brief
from search.engine.halving import Halving, State, rung_epochs
from search.engine.ledger import Ledger, Trial
from search.engine.proposals import Proposals
from spaces.errors import SegfrontError, UserError
from spaces.metrics import COSTS
from trainables.metrics.scoring import Scores
from trainables.training.work import Outcome, Rung

FAILURES_TO_GIVE_UP = 4  # With no trial trained at all, this many mean that the fault is general.
LOSSES_TO_FAIL = 4  # Workers lost in a row under one trial mean that it kills them.


class Clock:
    """The search's time, over all its starts."""

    def __init__(self, started: float, used: float, budget: float | None) -> None:
        self._zero = started - used
        # Stopping the workers and writing the report come out of the budget too.
        self._end = budget - min(20, 0.15 * budget, 8 + budget / 100) if budget else math.inf

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._zero

    @property
    def left(self) -> float:
        return self._end - self.elapsed


class Planner:
    def __init__(self, brief: Brief, ledger: Ledger, clock: Clock) -> None:
        self._brief, self._ledger, self._clock = brief, ledger, clock
        earlier = zip(ledger.frozen_trials(), ledger.trials, strict=True)
        self._proposals = Proposals(brief, earlier)
        self._halving = Halving(
            brief.maximize, self._proposals.cost_is_objective, self._proposals.beliefs
        )
        self.exhausted = False  # The space has no further candidate.
        self._scoring_seconds = 0.0
        self._losses: Counter[int] = Counter()
        self._failures: list[str] = []
        self._any_trained = not ledger.is_blank
        self._unfinished: deque[Trial] = deque()  # In the middle of a rung, and with no worker.
        for trial in ledger.trials:
            self._tell_halving(trial)
            if trial.status == "running" and not trial.progress.waiting:
                self._unfinished.append(trial)
        if not ledger.trials:
            first = self._start_trial(clock.left)
            if first is None:
                limit = brief.settings.max_gflops
                within = f" within --max-gflops {limit:g}" if limit else " that can be built"
                raise UserError(f"The space has no candidate{within}.")
            self._unfinished.append(first)

    def next_rung(self, slots: int) -> Rung | None:
        """The work for a free slot, out of about `slots`; None if there is none for now."""
        if self._clock.left <= 0:
            return None
        if self._unfinished:
            return self._rung(self._unfinished.popleft())
        left = self._clock.left - self._scoring_seconds
        spent = len(self._ledger.trials) >= (self._brief.settings.trials or math.inf)
        closing = self.exhausted or spent or not self._halving.has_room(left, slots)
        if (promoted := self._halving.promotion(closing, left)) is not None:
            trial = self._ledger.trials[promoted]
            trial.progress.waiting = False
            self._tell_halving(trial)
            return self._rung(trial)
        if closing:
            return None
        new = self._start_trial(left)
        return self._rung(new) if new else self.next_rung(slots)

    def put_back(self, rung: Rung) -> None:
        """`rung` is the next to be given out again."""
        self._unfinished.appendleft(self._ledger.trials[rung.trial_id])

    def trained(self, rung: Rung, outcome: Outcome) -> None:
        trial = self._ledger.trials[rung.trial_id]
        self._any_trained = True
        self._losses.pop(trial.trial_id, None)
        old = trial.progress
        progress = replace(
            old,
            trained=outcome.trained,
            seconds=old.seconds + outcome.seconds,
            validation_seconds=old.validation_seconds + outcome.validation_seconds,
            curve=[*old.curve, *outcome.curve],
            checkpoint=None if outcome.final else rung.target.name,
            waiting=not outcome.final and rung.stop_epoch == outcome.trained < old.epochs,
            paused=False,
            micro_batches=outcome.micro_batches,
        )
        last = progress.curve[-1] if progress.curve else {}
        if outcome.final or progress.waiting:
            reading = {
                "epoch": outcome.trained,
                "swept_iou": last.get("val_swept_iou"),
                "values": self._values(trial, outcome.final.columns if outcome.final else last),
            }
            progress.rungs = [*old.rungs, reading]
        if outcome.final:
            self._scoring_seconds = outcome.final.seconds
            progress.finished_seconds = self._clock.elapsed
            self._ledger.complete(trial, progress, outcome.final, rung.target)
        else:
            self._ledger.advance(trial, progress)
            if not progress.waiting:
                self._unfinished.append(trial)
        self._tell(trial)
        if outcome.final or progress.waiting:
            for trial_id in self._halving.hopeless():
                self._abandon(self._ledger.trials[trial_id])

    def failed(self, rung: Rung, reason: str) -> None:
        self._abandon(self._ledger.trials[rung.trial_id], reason)
        if not self._any_trained:
            self._failures.append(reason)
            if len(self._failures) >= FAILURES_TO_GIVE_UP:
                raise SegfrontError(self.why_all_failed())

    def lost(self, rung: Rung, reason: str) -> None:
        """The worker is gone, through no known fault of the trial, which goes on from its save."""
        self._losses[rung.trial_id] += 1
        if self._losses[rung.trial_id] < LOSSES_TO_FAIL:
            self.put_back(rung)
        else:
            self.failed(rung, f"Its worker died {LOSSES_TO_FAIL} times in a row: {reason}")

    def close(self) -> None:
        """Settle the unfinished trials. Those that only lacked time keep their checkpoints."""
        any_completed = any(trial.status == "completed" for trial in self._ledger.trials)
        for trial in self._ledger.trials:
            if trial.status == "running" and trial.progress.waiting and any_completed:
                self._abandon(trial)
            elif trial.status == "running":
                self._ledger.advance(trial, replace(trial.progress, paused=True))
        self._ledger.sweep()

    def why_all_failed(self) -> str:
        reasons = Counter(
            trial.progress.error for trial in self._ledger.trials if trial.progress.error
        )
        lines = "".join(f"\n  {times} x {reason}" for reason, times in reasons.most_common(5))
        log = self._ledger.folder / "run.log"
        return f"Every trial so far has failed:{lines}\nThe details are in {log}."

    def _start_trial(self, seconds_left: float) -> Trial | None:
        proposal = self._proposals.next(seconds_left)
        if proposal is None:
            self.exhausted = True
            return None
        trial = self._ledger.add(proposal.asked, proposal.params, proposal.cost)
        self._tell(trial)
        return trial

    def _rung(self, trial: Trial) -> Rung:
        candidate, settings = trial.candidate, self._brief.settings
        self._brief.cache.build([candidate.size])
        steps = self._brief.task.steps_per_epoch(candidate)
        rungs = rung_epochs(candidate.epochs, steps) if settings.halves else ()
        trial.progress.paused = False
        return Rung(
            trial.trial_id,
            candidate,
            stop_epoch=next((e for e in rungs if e > trial.progress.trained), candidate.epochs),
            source=self._ledger.checkpoint_of(trial),
            target=self._ledger.new_checkpoint(trial),
            seconds=min(settings.save_every, self._clock.left),
            micro_batches=trial.progress.micro_batches,
        )

    def _values(self, trial: Trial, scores: Scores) -> list[float | None]:
        known = {**scores, **asdict(trial.cost)}
        return [
            known.get(name if name in COSTS else f"val_{name}") for name in self._brief.objectives
        ]

    def _abandon(self, trial: Trial, error: str | None = None) -> None:
        progress = replace(trial.progress, error=error, finished_seconds=self._clock.elapsed)
        self._ledger.abandon(trial, progress)
        self._tell(trial)

    def _tell(self, trial: Trial) -> None:
        self._proposals.tell(trial)
        self._tell_halving(trial)

    def _tell_halving(self, trial: Trial) -> None:
        running: State = "waiting" if trial.progress.waiting else "training"
        state = running if trial.status == "running" else trial.status
        price = self._proposals.price(trial.cost)
        self._halving.tell(trial.trial_id, state, price, vars(trial.progress))
