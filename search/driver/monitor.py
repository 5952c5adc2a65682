"""Keeping the run folder's tables, its status, its backup and the view up to date."""

import math
import time
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from search.config.run_config import RunConfig
from search.driver.view import ProgressView, model_name
from search.results.front import shown_columns
from search.results.naming import shown_scores
from search.results.status import Status, write_status
from search.scheduling.scheduler import Clock
from search.store.backup import Backup
from search.store.study import StudyStore
from search.store.tables import Tables

if TYPE_CHECKING:
    from search.execution.dispatch import Job

REFRESH_SECONDS = 1
CLOCK_SECONDS = 10  # A killed run forgets at most this much of the time it has used.
PUBLISHING_SHARE = 0.02  # The tables grow with the run, so they are then written less often.
KEPT_BYTES = {"front": 0, "auto": 2e9, "all": math.inf}  # Of weights off the front.


class Monitor:
    def __init__(
        self,
        config: RunConfig,
        store: StudyStore,
        clock: Clock,
        view: ProgressView,
        backup: Backup | None = None,
    ) -> None:
        self._config, self._store, self._clock, self._view = config, store, clock, view
        self._tables, self._backup = Tables(config, store), backup
        self._changes = store.watch()
        self._changes()  # Earlier starts have announced these.
        self._front: list[dict[str, Any]] = []
        self._next_refresh = self._next_publishing = self._next_clock = 0.0
        self._publish()

    def tick(self, jobs: "Iterable[Job]", waiting_for: str | None) -> None:
        now = time.monotonic()
        if now < self._next_refresh:
            return
        self._next_refresh = now + REFRESH_SECONDS
        self._announce()
        if now >= self._next_publishing:
            self._publish()
        if now >= self._next_clock:
            self._next_clock = now + CLOCK_SECONDS
            self._store.set_user_attr("seconds", self._clock.elapsed)
        if self._backup:
            self._backup.tick()
        counts = Counter(trial.state.status for trial in self._store.trials)
        status = Status(
            seconds=self._clock.elapsed,
            seconds_left=self._seconds_left(counts),
            trials_wanted=self._config.settings.trials,
            training=[self._row(job, now) for job in jobs],
            waiting_for=waiting_for,
        )
        write_status(self._store.folder, status)
        self._view.show(status, counts, self._front)

    def close(self, finished: bool) -> None:
        self._announce()
        self._publish()
        self._store.set_user_attr("seconds", self._clock.elapsed)
        wanted = self._config.settings.trials
        write_status(
            self._store.folder, Status(self._clock.elapsed, None, wanted, finished=finished)
        )

    def _publish(self) -> None:
        started = time.monotonic()
        self._tables.publish()
        front = set(self._tables.front["trial_id"].to_pylist())
        self._store.limit_models(front, KEPT_BYTES[self._config.settings.keep_models])
        columns = shown_columns(
            self._tables.front, self._config.objectives, self._config.directions
        )
        self._front = list(map(shown_scores, self._tables.front.select(columns).to_pylist()))
        self._next_publishing = started + min(60, (time.monotonic() - started) / PUBLISHING_SHARE)

    def _announce(self) -> None:
        for before, trial in self._changes():
            advanced = trial.progress.trained > (before.progress.trained if before else 0)
            if advanced or trial.state.is_finished:
                self._view.announce(trial, self._config.value_names, self._clock.elapsed)

    def _seconds_left(self, counts: Counter[str]) -> float | None:
        """The time budget's, or, if sooner, what the remaining trials take at the pace so far."""
        left, wanted = self._clock.left, self._config.settings.trials
        done = counts.total() - counts["running"] / 2
        if wanted and counts["completed"]:
            left = min(left, self._clock.elapsed * (wanted - done) / done)
        return None if left == math.inf else max(left, 0)

    def _row(self, job: "Job", now: float) -> dict[str, Any]:
        trial = self._store.trials[job.rung.trial_id]
        progress = trial.progress
        length = f"{progress.trained} to {job.rung.stop_epoch} of {progress.epochs}"
        if trial.origin:
            length = f"{trial.params['steps']} steps"
            length += "" if trial.origin.parent is None else f" from trial {trial.origin.parent}"
        return {
            "trial_id": trial.trial_id,
            "model": model_name(trial),
            "gflops": trial.cost.gflops,
            "epochs": length,
            "on": str(job.resources),
            "for": f"{now - job.started:.0f} s" if job.started else "starting",
        }
