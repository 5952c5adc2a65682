"""What a trial asks of the cluster, and how much of that the cluster can hold."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import yaml

from spaces.candidate import Candidate
from spaces.catalog.compatibility import smallest_batch
from spaces.errors import UserError
from spaces.settings import Settings
from trainables.models.cost.flops import Cost
from trainables.training.memory import estimate_mb

ASSUMED_GPU_MB = 15_000  # Until a worker has told its GPU's size.
SHARED_GPU = 0.5  # Actors are reused only between equal requests, so there is one share.
HEADROOM = 0.9
MOST_CPU_TRIALS = 8  # On one node. Beyond that, more threads teach the sampler sooner.


@dataclass(frozen=True)
class Nodes:
    """`count` nodes of one size."""

    cpus: float
    gpus: float
    count: int = 1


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
    """Chooses each trial's resources. `possible` is the most that the cluster can grow to."""

    def __init__(self, settings: Settings, possible: Sequence[Nodes]) -> None:
        self._settings, self._possible = settings, possible
        self._gpu_mb: float | None = None
        self._gpu_nodes = [node for node in possible if node.gpus]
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

    def saw_gpu(self, gpu_mb: float) -> None:
        """A trial may land on any GPU, so the smallest counts."""
        self._gpu_mb = min(gpu_mb, self._gpu_mb or gpu_mb)

    def resources(self, candidate: Candidate, cost: Cost) -> Resources:
        settings = self._settings
        if not self._uses_gpus or settings.gpus_per_trial != "auto" or settings.least_workers > 1:
            return self.smallest
        usable = HEADROOM * (self._gpu_mb or ASSUMED_GPU_MB)

        def needed(workers: int) -> float:
            return estimate_mb(candidate, cost.params, cost.activation_mb, workers)

        if needed(1) <= SHARED_GPU * usable:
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

    def _on_gpus(self, workers: int, gpus: float) -> Resources:
        per_gpu = self._settings.cpus_per_worker or min(n.cpus / n.gpus for n in self._gpu_nodes)
        return Resources(workers, max(0.01, math.floor(100 * per_gpu * gpus) / 100), gpus)

    def _on_cpus(self, workers: int) -> Resources:
        cpus = min((node.cpus for node in self._possible if node.cpus), default=1)
        at_once = min(MOST_CPU_TRIALS, self._settings.trials or MOST_CPU_TRIALS)
        return Resources(
            workers, self._settings.cpus_per_worker or max(1, cpus // (at_once * workers)), 0
        )


def gpus_and_cpus(nodes: Sequence[Nodes]) -> tuple[float, float]:
    return sum(n.count * n.gpus for n in nodes), sum(n.count * n.cpus for n in nodes)


def live_nodes() -> list[Nodes]:
    import ray

    alive = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return [Nodes(resources.get("CPU", 0), resources.get("GPU", 0)) for resources in alive]


def scalable_nodes() -> list[Nodes]:
    """The nodes of the cluster at its largest; none without an autoscaler on this machine."""
    path = _autoscaler_file()
    return largest_cluster(yaml.safe_load(path.read_text(encoding="utf-8"))) if path else []


def largest_cluster(config: Mapping[str, Any]) -> list[Nodes]:
    """The head, and as many workers as an autoscaler's `config` allows, the largest first."""
    types = config.get("available_node_types", {})

    def size(name: str) -> tuple[float, float]:
        resources = types[name].get("resources", {})
        return resources.get("GPU", 0), resources.get("CPU", 0)

    nodes, left = [], config.get("max_workers", 0)
    for name in sorted(types, key=size, reverse=True):
        is_head = name == config.get("head_node_type")
        workers = min(left, types[name].get("max_workers", 0 if is_head else left))
        left -= workers
        gpus, cpus = size(name)
        if (gpus or cpus) and workers + is_head:
            nodes.append(Nodes(cpus, gpus, workers + is_head))
    return nodes


def _autoscaler_file() -> Path | None:
    """Ray's autoscaler does not publish its node types, but its command line names their file."""
    import ray

    ours = f"--gcs-address={ray.get_runtime_context().gcs_address}"
    for process in psutil.process_iter(["cmdline"]):
        arguments = process.info["cmdline"] or []
        for flag, _, value in (argument.partition("=") for argument in arguments):
            if flag == "--autoscaling-config" and ours in arguments:
                path = Path(value).expanduser()
                return path if path.is_absolute() else Path(process.cwd(), path)
    return None
