"""What follows when a rung does not come back. Only a candidate's own fault fails its trial."""

import logging
from collections import Counter

from search.execution.faults import Failure, Fault
from search.execution.nodes import Cluster
from search.execution.resources import ResourcePolicy, Resources
from search.scheduling.scheduler import Scheduler
from search.scheduling.trials import Trial
from spaces.catalog.compatibility import smallest_batch
from spaces.errors import SegfrontError
from spaces.keys import candidate_of

logger = logging.getLogger(__name__)

# Faults of machines in a row under one trial, after which the run ends and can be resumed.
MOST_MACHINE_FAULTS = 30


class Recovery:
    """`alone` holds the trials that are to have a GPU or a node to themselves."""

    def __init__(self, scheduler: Scheduler, cluster: Cluster) -> None:
        self._scheduler, self._cluster = scheduler, cluster
        self._machine_faults: Counter[int] = Counter()
        self.alone: set[int] = set()

    def worked(self, trial: Trial, node: str) -> None:
        self._machine_faults.pop(trial.trial_id, None)
        self._cluster.worked(node)

    def failed(
        self, trial: Trial, failure: Failure, had: Resources, policy: ResourcePolicy
    ) -> None:
        fault, reason = failure.fault, failure.reason.partition("\n")[0].rstrip(".")
        logger.debug(f"Trial {trial.trial_id}: {failure.details or failure.reason}")
        if fault is Fault.CANDIDATE:
            self._scheduler.failed(trial.trial_id, failure.reason)
        elif fault is Fault.MEMORY:
            self._make_room(trial, had, policy)
        elif fault is Fault.PROCESS:
            self._scheduler.lost(trial.trial_id, reason)
        elif fault is Fault.STORAGE:
            raise SegfrontError(f"A worker could not read or write its files: {reason}.")
        else:
            self._scheduler.requeue(trial.trial_id)
            self._machine_faults[trial.trial_id] += 1
            if self._machine_faults[trial.trial_id] >= MOST_MACHINE_FAULTS:
                raise SegfrontError(f"The nodes keep failing. The last did with {reason}.")
            if failure.node:
                self._cluster.faulted(failure.node, reason, of_gpu=fault is Fault.GPU)

    def too_large(self, trial: Trial) -> None:
        """Fail a trial in training that no number of micro-batches lets fit."""
        smallest = smallest_batch(candidate_of(trial.params).architecture)
        self._scheduler.failed(
            trial.trial_id,
            f"Out of memory, even with {smallest} of the batch's images at a time. It needs a "
            "smaller batch, resolution or crop, or a device with more memory.",
        )

    def _make_room(self, trial: Trial, had: Resources, policy: ResourcePolicy) -> None:
        """More memory comes first, since micro-batches change what BatchNorm sees."""
        candidate = candidate_of(trial.params)
        self.alone.add(trial.trial_id)
        if policy.resources(candidate, trial.cost, alone=True) != had:
            self._scheduler.requeue(trial.trial_id)
            return
        counts = policy.micro_batches(candidate, trial.cost, had)
        if more := [count for count in counts if count > trial.progress.micro_batches]:
            self._scheduler.requeue(trial.trial_id, micro_batches=more[0])
        else:
            self.too_large(trial)
