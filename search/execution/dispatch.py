"""Running the scheduler's rungs with Ray Tune, one Tune trial for each."""

import logging
import math
import pickle
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.schedulers import FIFOScheduler

from search.execution.faults import Failure, Fault, WorkerError
from search.execution.launcher import any_error_is_the_actors, environment
from search.execution.nodes import Cluster, gpus_and_cpus
from search.execution.recovery import Recovery
from search.execution.resources import ResourcePolicy, Resources
from search.execution.trainable import RungTrainable, resources_of
from search.execution.worker import WorkerConfig, root_cause
from search.scheduling.scheduler import Clock, Scheduler
from search.scheduling.trials import Trial
from spaces.errors import UserError
from spaces.keys import candidate_of
from spaces.settings import Settings
from trainables.training.memory import is_out_of_memory
from trainables.training.work import Rung, RungResult

logger = logging.getLogger(__name__)

TUNE_ENVIRONMENT = {
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # The searcher admits the trials.
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",  # The study is the record, not Tune's state.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "RAY_AIR_NEW_OUTPUT": "0",  # It would ignore the reporter that is given.
    "TUNE_FORCE_TRIAL_CLEANUP_S": "1",
}
GRACE_SECONDS = 3  # For the rungs that the deadline cuts short to save their work.
NODES_SECONDS = 2  # Between two looks at the cluster.
PATIENCE_SECONDS = 20  # A rung that has not started by then is shown as waiting for resources.


@dataclass
class Job:
    """Where a rung is placed, and since when."""

    trial: Trial
    rung: Rung
    resources: Resources
    admitted: float
    deaths: int  # The nodes that had died by then.
    started: float | None = None


class RungSearcher(tune.search.Searcher):
    """Hands Tune a rung whenever the cluster has room for it, in the scheduler's order."""

    def __init__(
        self,
        scheduler: Scheduler,
        is_cached: Callable[[Trial], bool],
        start_rung: Callable[[Trial], Rung],
        settings: Settings,
        alone: bool = False,
    ) -> None:
        """`alone` gives every trial a GPU or a node to itself."""
        super().__init__()
        self._alone = alone
        self._scheduler, self._is_cached, self._start_rung = scheduler, is_cached, start_rung
        self.jobs: dict[str, Job] = {}
        self._ended: list[Callable[[], None]] = []
        self._idle = False  # The scheduler has no work until the next result.
        self._settings, self._gpu_mb = settings, math.inf
        self._cluster, self._looked = Cluster(), time.monotonic()
        self._recovery = Recovery(scheduler, self._cluster)
        self._policy = ResourcePolicy(settings, self._cluster.possible)

    @property
    def slots(self) -> int:
        requests = [job.resources for job in self.jobs.values()] or [self._policy.smallest]
        return max(1, round(len(requests) / sum(own.share(self._cluster.live) for own in requests)))

    @property
    def hardware(self) -> str:
        on_gpus = self._policy.smallest.gpus > 0
        total = gpus_and_cpus(self._cluster.possible)[0 if on_gpus else 1]
        up_to = "" if self._cluster.possible is self._cluster.live else "up to "
        return f"{up_to}{total:g} {'GPU' if on_gpus else 'CPU'}{'s' if total > 1 else ''}"

    @property
    def waiting_for(self) -> str | None:
        """What the oldest rung that cannot start is asking for."""
        late = time.monotonic() - PATIENCE_SECONDS
        stuck = [job for job in self.jobs.values() if not job.started]
        stuck = [
            job
            for job in stuck
            if job.admitted < late or job.resources.share(self._cluster.live) > 1
        ]
        return f"trial {stuck[0].rung.trial_id} needs {stuck[0].resources}" if stuck else None

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:  # type: ignore[override]
        if time.monotonic() > self._looked + NODES_SECONDS:
            self._look_at_cluster()
        if self._idle or not self._has_room(self._policy.smallest):
            return None
        trial = self._scheduler.next_trial(self.slots)
        if trial is None:
            self._idle = True
            return None if self.jobs else self.FINISHED
        candidate, alone = (
            candidate_of(trial.params),
            self._alone or trial.trial_id in self._recovery.alone,
        )
        resources = self._policy.resources(candidate, trial.cost, alone)
        counts = self._policy.micro_batches(candidate, trial.cost, resources)
        if not counts or counts[0] > trial.progress.micro_batches:
            self._scheduler.start(trial)
            failure = Failure(Fault.MEMORY, "It is estimated not to fit.")
            self._recovery.failed(trial, failure, resources, self._policy)
            return None
        if not self._has_room(resources):
            return None  # Nothing overtakes it, so a large trial does not starve.
        if not self._is_cached(trial):
            return None
        rung = self._start_rung(trial)
        self.jobs[trial_id] = Job(trial, rung, resources, time.monotonic(), self._cluster.deaths)
        avoided = self._cluster.avoided(for_gpus=resources.gpus > 0)
        return {"rung": rung, "resources": resources, "avoided": tuple(avoided)}

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        if result and not error:  # Otherwise `on_trial_lost` follows, with the reason.
            self._ended.append(partial(self._record, trial_id, result["result"].pop()))

    def on_trial_lost(self, trial_id: str, error: BaseException) -> None:
        self._ended.append(partial(self._record_loss, trial_id, error))

    def save(self, checkpoint_path: str) -> None:
        """Nothing: a search resumes from the study."""

    def settle(self) -> None:
        """Act on the rungs that ended. In Tune's hooks, an error would be blamed on the trial."""
        while self._ended:
            self._ended.pop(0)()

    def _record(self, trial_id: str, outcome: RungResult | Failure) -> None:
        job, self._idle = self.jobs.pop(trial_id), False
        if isinstance(outcome, Failure):
            self._recovery.failed(job.trial, outcome, job.resources, self._policy)
            self._look_at_cluster()
        else:
            self._gpu_mb = min(self._gpu_mb, outcome.gpu_mb or math.inf)
            self._recovery.worked(job.trial, outcome.node)
            self._scheduler.trained(job.trial.trial_id, outcome, job.rung.target.name)

    def _record_loss(self, trial_id: str, error: BaseException) -> None:
        if isinstance(cause := root_cause(error), WorkerError):
            self._record(trial_id, cause.failure)
            return
        self._look_at_cluster()
        fault = Fault.NODE if self._cluster.deaths > self.jobs[trial_id].deaths else Fault.PROCESS
        message = str(cause).strip()
        reason = message.rpartition("\n")[2][:500]
        fault = Fault.MEMORY if is_out_of_memory(message) else fault
        self._record(trial_id, Failure(fault, reason, details=message))

    def _look_at_cluster(self) -> None:
        """Nodes come and go, and the first GPU may join long after the start."""
        self._cluster.look()
        self._looked, used_gpus = time.monotonic(), self._policy.smallest.gpus > 0
        gpu_mb = None if self._gpu_mb == math.inf else self._gpu_mb
        try:
            self._policy = ResourcePolicy(self._settings, self._cluster.possible, gpu_mb)
        except UserError:  # Trials wait for lost nodes to come back, but not for faulty ones.
            if self._cluster.avoided(for_gpus=True):
                raise
        if used_gpus != (self._policy.smallest.gpus > 0):
            logger.info(f"Training on {self.hardware} from here on.")

    def _has_room(self, wanted: Resources) -> bool:
        held = Counter(job.resources for job in self.jobs.values())
        shares = {own: own.share(self._cluster.possible) for own in (*held, wanted)}
        if held and sum(n * shares[own] for own, n in held.items()) + shares[wanted] > 1 + 1e-6:
            return False
        # Free halves of different GPUs add up here but not in Ray, so a larger rung may be pending.
        pending = {job.resources for job in self.jobs.values() if not job.started}
        return not any(
            shares[p] > shares[wanted] and p.share(self._cluster.live) <= 1 for p in pending
        )


class _Events(tune.Callback):
    def __init__(self, searcher: RungSearcher, tick: Callable[[], None]) -> None:
        self._searcher, self._tick = searcher, tick

    def on_step_end(self, iteration: int, trials: list[Any], **info: Any) -> None:
        self._searcher.settle()
        self._tick()

    def on_trial_start(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self._searcher.jobs[trial.trial_id].started = time.monotonic()

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        # `trial.get_error()` reads a copy that has not been made yet. This process wrote the files.
        if trial.pickled_error_file:
            error = pickle.loads(Path(trial.pickled_error_file).read_bytes())
        else:
            error = RuntimeError(Path(trial.error_file).read_text(errors="replace"))
        self._searcher.on_trial_lost(trial.trial_id, error)


class _InOrder(FIFOScheduler):
    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """Tune starts pending trials by itself. The stock method scans all past ones each step."""


class _Deadline(tune.Stopper):
    def __init__(self, clock: Clock) -> None:
        self._clock = clock

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self._clock.left < -GRACE_SECONDS


def run_rungs(
    searcher: RungSearcher, workers: WorkerConfig, clock: Clock, tick: Callable[[], None]
) -> None:
    """Train until the scheduler has no work left. `tick` is called about ten times a second."""
    # At its end, Tune would log for each rung that the result files, which are off, are missing.
    logging.getLogger("ray.tune.analysis.experiment_analysis").setLevel(logging.ERROR)
    trainable = tune.with_parameters(RungTrainable, worker_config=workers)
    # After an interrupt, a thread of Tune's may still be writing there.
    scratch = tempfile.TemporaryDirectory(prefix="segfront-", ignore_cleanup_errors=True)
    with (
        environment(TUNE_ENVIRONMENT),
        any_error_is_the_actors(),
        scratch as folder,
    ):
        tune.run(
            tune.with_resources(trainable, resources_of),
            name="rungs",
            search_alg=searcher,
            scheduler=_InOrder(),
            stop=_Deadline(clock),
            callbacks=[_Events(searcher, tick)],
            num_samples=-1,
            reuse_actors=True,
            storage_path=folder,
            trial_dirname_creator=lambda trial: trial.trial_id,
            raise_on_failed_trial=False,
            verbose=0,
            progress_reporter=tune.CLIReporter(),  # In Jupyter, the default would clear the cell.
        )
