"""The cluster's nodes: those that are up, those that can be started, and those to avoid."""

import logging
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import yaml

from spaces.errors import SegfrontError

logger = logging.getLogger(__name__)

FAULTS_TO_AVOID = 3  # In a row on one node. One or two may pass, as when a network hiccups.


@dataclass(frozen=True)
class Nodes:
    """`count` nodes of one size."""

    cpus: float
    gpus: float
    count: int = 1
    memory_mb: float = math.inf  # Known only of a node that is up.


class Cluster:
    """As of the last `look`. `possible` is the most that it can grow to."""

    def __init__(self) -> None:
        self._scalable = scalable_nodes()
        self._faults: Counter[str] = Counter()
        self._broken: set[str] = set()
        self._without_gpus: set[str] = set()
        self.look()

    def look(self) -> None:
        import ray

        nodes = ray.nodes()
        self.deaths = sum(not node["Alive"] for node in nodes)
        self._names = {node["NodeID"]: node["NodeManagerHostname"] for node in nodes}
        usable = {n["NodeID"]: n["Resources"] for n in nodes if n["Alive"]}
        self.live = [
            Nodes(
                own.get("CPU", 0),
                0 if node in self._without_gpus else own.get("GPU", 0),
                memory_mb=own.get("memory", math.inf) / 2**20,
            )
            for node, own in usable.items()
            if node not in self._broken
        ]
        # Nodes are started from one image. Once as many have failed as there can be, none is
        # waited for.
        failed = len(self._broken | self._without_gpus)
        scalable = self._scalable if failed < sum(own.count for own in self._scalable) else []
        self.possible = max(self.live, scalable, key=gpus_and_cpus)

    def avoided(self, for_gpus: bool) -> list[str]:
        return sorted(self._broken | self._without_gpus if for_gpus else self._broken)

    def worked(self, node: str) -> None:
        self._faults.pop(node, None)

    def faulted(self, node: str, reason: str, of_gpu: bool) -> None:
        """Avoid a node's GPUs, or the whole node, once its faults repeat."""
        self._faults[node] += 1
        if self._faults[node] < FAULTS_TO_AVOID or node in self.avoided(of_gpu):
            return
        del self._faults[node]
        (self._without_gpus if of_gpu else self._broken).add(node)
        self.look()
        if not any(nodes.cpus for nodes in self.possible):
            raise SegfrontError(f"No node is left that can train. The last failed with {reason}.")
        logger.info(f"Leaving out {'the GPUs of ' * of_gpu}{self._names[node]}: {reason}.")


def gpus_and_cpus(nodes: Sequence[Nodes]) -> tuple[float, float]:
    return sum(n.count * n.gpus for n in nodes), sum(n.count * n.cpus for n in nodes)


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
