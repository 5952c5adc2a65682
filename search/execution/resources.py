"""What a trial asks of the cluster, and how much of that the cluster can hold."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from search.execution.nodes import Nodes
from spaces.candidate import Candidate
from spaces.catalog.compatibility import smallest_batch
from spaces.errors import UserError
from spaces.settings import Settings
from trainables.models.cost.flops import Cost
from trainables.training.memory import CONTEXT_MB, estimate_mb, micro_batch_counts

ASSUMED_GPU_MB = 15_000  # Until a worker has told its GPU's size.
SHARED_GPU = 0.5  # Actors are reused only between equal requests, so there is one share.
HEADROOM = 0.9
MOST_CPU_TRIALS = 8  # On one node. Beyond that, more threads teach the sampler sooner.


@dataclass(frozen=True)
class Resources:
    """A trial's processes, and what each of them gets."""

    workers: int
    cpus: float
    gpus: float

    def __str__(self) -> str:
        amount, unit = (self.gpus, "GPU") if self.gpus else (self.cpus, "CPU")
        total = self.workers * amount
        return f"{total:g} {unit}{'s' if total > 1 else ''}"

    def places(self, nodes: Sequence[Nodes]) -> int:
        """How many of its workers `nodes` can hold."""

        def on(node: Nodes) -> int:
            by_cpus = math.floor(node.cpus / self.cpus + 1e-6)
            if not self.gpus:
                return by_cpus
            return min(by_cpus, int(node.gpus) * math.floor(1 / self.gpus + 1e-6))

        return sum(on(node) * node.count for node in nodes)

    def share(self, nodes: Sequence[Nodes]) -> float:
        """The part of `nodes` that the trial takes; above 1 if it does not fit."""
        return self.workers / places if (places := self.places(nodes)) else math.inf


class ResourcePolicy:
    """Chooses each trial's resources. `possible` is the most that the cluster can grow to.

    A trial may land on any GPU, so `gpu_mb` is the size of the smallest that has been seen.
    """

    def __init__(
        self, settings: Settings, possible: Sequence[Nodes], gpu_mb: float | None = None
    ) -> None:
        self._settings, self._possible = settings, possible
        self._gpu_mb = gpu_mb or ASSUMED_GPU_MB
        self._gpu_nodes = [node for node in possible if node.gpus]
        self._cpu_nodes = [node for node in possible if node.cpus]
        asked = settings.gpus_per_trial
        self._uses_gpus = bool(self._gpu_nodes) if asked == "auto" else asked > 0
        if self._uses_gpus and not self._gpu_nodes:
            raise UserError(
                f"--gpus-per-trial {asked:g} needs a GPU, and no node has one or can be started "
                "with one. Leave the option out to train on CPUs."
            )
        least = self.smallest
        if least.share(possible) > 1:
            sizes = ", ".join(f"{n.count} x ({n.cpus:g} CPUs, {n.gpus:g} GPUs)" for n in possible)
            raise UserError(
                f"A trial needs {least.workers} x ({least.cpus:g} CPUs, {least.gpus:g} GPUs), "
                f"but the cluster has at most {sizes}. Lower --gpus-per-trial, "
                "--workers-per-trial or --cpus-per-worker."
            )

    @property
    def smallest(self) -> Resources:
        workers, asked = self._settings.least_workers, self._settings.gpus_per_trial
        if not self._uses_gpus:
            return self._on_cpus(workers)
        alone = SHARED_GPU if asked == "auto" else min(asked, 1)
        return self._on_gpus(workers, 1 if workers > 1 else alone)

    def resources(self, candidate: Candidate, cost: Cost, alone: bool = False) -> Resources:
        """`alone`: it has run out of memory beside others, so it gets a GPU or a node to itself."""
        settings = self._settings
        needed = partial(estimate_mb, candidate, cost.params, cost.activation_mb)
        if not self._uses_gpus:
            return self._with_memory(needed, alone)
        if settings.gpus_per_trial != "auto" or settings.least_workers > 1:
            return self.smallest
        usable = HEADROOM * self._gpu_mb
        if needed(1) <= SHARED_GPU * usable and not alone:
            return self.smallest
        most = min(
            settings.workers_per_trial or math.inf,
            self._on_gpus(1, 1).places(self._possible),
            candidate.batch_size // smallest_batch(candidate.architecture),
        )
        workers = 1
        while needed(workers) > usable and 2 * workers <= most:
            workers *= 2
        return self._on_gpus(workers, 1)

    def micro_batches(self, candidate: Candidate, cost: Cost, given: Resources) -> list[int]:
        """The numbers of micro-batches that are worth a try, fewest first.

        A GPU refuses what does not fit. A node swaps, or ends processes at random, so there
        only what is estimated to fit is tried.
        """
        counts = micro_batch_counts(candidate, given.workers)
        if given.gpus:
            return counts
        needed = partial(estimate_mb, candidate, cost.params, cost.activation_mb, given.workers)
        most = min(node.memory_mb for node in self._cpu_nodes)
        return [count for count in counts if needed(count) - CONTEXT_MB <= most]

    def _with_memory(self, needed: Callable[[int], float], alone: bool) -> Resources:
        """Ray limits no memory, so a trial holds the share of a node's CPUs that it needs of it."""
        least = self.smallest
        if self._settings.cpus_per_worker and not alone:
            return least
        most = max(least.cpus, min(node.cpus for node in self._cpu_nodes) // least.workers)
        mb_per_cpu = min(node.memory_mb / node.cpus for node in self._cpu_nodes)
        cpus = least.cpus
        while cpus < most and (alone or needed(least.workers) > cpus * mb_per_cpu):
            cpus = min(2 * cpus, most)
        return replace(least, cpus=cpus)

    def _on_gpus(self, workers: int, gpus: float) -> Resources:
        per_gpu = self._settings.cpus_per_worker or min(n.cpus / n.gpus for n in self._gpu_nodes)
        return Resources(workers, max(0.01, math.floor(100 * per_gpu * gpus) / 100), gpus)

    def _on_cpus(self, workers: int) -> Resources:
        cpus = min((node.cpus for node in self._cpu_nodes), default=1)
        at_once = min(MOST_CPU_TRIALS, self._settings.trials or MOST_CPU_TRIALS)
        return Resources(
            workers, self._settings.cpus_per_worker or max(1, cpus // (at_once * workers)), 0
        )
