"""Keeping the run folder's tables, its status and the view up to date."""

import math
import time
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from search.engine.brief import Brief
from search.engine.ledger import Ledger
from search.engine.planner import Clock
from search.engine.tables import Tables
from search.engine.view import View, model_name
from search.results.front import shown_columns
from search.results.status import Status, write_status

if TYPE_CHECKING:
    from search.engine.dispatch import Job

REFRESH_SECONDS = 1
CLOCK_SECONDS = 10  # A killed run forgets at most this much of the time it has used.
PUBLISHING_SHARE = 0.02  # The tables grow with the run, so they are then written less often.


class Monitor:
    def __init__(self, brief: Brief, ledger: Ledger, clock: Clock, view: View) -> None:
        self._brief, self._ledger, self._clock, self._view = brief, ledger, clock, view
        self._tables = Tables(brief, ledger)
        self._shown = {t.trial_id: (t.status, t.progress.trained) for t in ledger.trials}
        self._counts = Counter[str](trial.status for trial in ledger.trials)
        self._front: list[dict[str, Any]] = []
        self._next_refresh = self._next_publishing = self._next_clock = 0.0
        self._publish()

    def tick(self, jobs: "Mapping[str, Job]", waiting_for: str | None) -> None:
        now = time.monotonic()
        if now < self._next_refresh:
            return
        self._next_refresh = now + REFRESH_SECONDS
        self._announce()
        if self._ledger.changed and now >= self._next_publishing:
            self._publish()
        if now >= self._next_clock:
            self._next_clock = now + CLOCK_SECONDS
            self._ledger.note("seconds", self._clock.elapsed)
        status = Status(
            seconds=self._clock.elapsed,
            seconds_left=self._seconds_left(),
            trials_wanted=self._brief.settings.trials,
            training=[self._row(job, now) for job in jobs.values()],
            waiting_for=waiting_for,
        )
        write_status(self._ledger.folder, status)
        self._view.show(status, self._counts, self._front)

    def close(self, finished: bool) -> None:
        self._announce()
        self._publish()
        self._ledger.note("seconds", self._clock.elapsed)
        wanted = self._brief.settings.trials
        write_status(
            self._ledger.folder, Status(self._clock.elapsed, None, wanted, finished=finished)
        )

    def _publish(self) -> None:
        started = time.monotonic()
        self._tables.publish()
        columns = shown_columns(self._tables.front, self._brief.objectives, self._brief.directions)
        self._front = self._tables.front.select(columns).to_pylist()
        self._next_publishing = started + min(60, (time.monotonic() - started) / PUBLISHING_SHARE)

    def _announce(self) -> None:
        for trial_id in sorted(self._ledger.changed):
            trial = self._ledger.trials[trial_id]
            before, now = self._shown.get(trial_id), (trial.status, trial.progress.trained)
            if before != now:
                self._counts.subtract(before[:1] if before else ())
                self._counts[trial.status] += 1
                self._shown[trial_id] = now
                self._view.announce(trial, self._brief.objectives, self._clock.elapsed)

    def _seconds_left(self) -> float | None:
        """The time budget's, or, if sooner, what the remaining trials take at the pace so far."""
        left, wanted = self._clock.left, self._brief.settings.trials
        done = self._counts.total() - self._counts["running"] / 2
        if wanted and self._counts["completed"]:
            left = min(left, self._clock.elapsed * (wanted - done) / done)
        return None if left == math.inf else max(left, 0)

    def _row(self, job: "Job", now: float) -> dict[str, Any]:
        trial = self._ledger.trials[job.rung.trial_id]
        progress = trial.progress
        return {
            "trial_id": trial.trial_id,
            "model": model_name(trial),
            "gflops": trial.cost.gflops,
            "epochs": f"{progress.trained} to {job.rung.stop_epoch} of {progress.epochs}",
            "on": str(job.shape),
            "for": f"{now - job.started:.0f} s" if job.started else "starting",
        }
