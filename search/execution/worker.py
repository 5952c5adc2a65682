"""A process that trains rungs, alone or as one rank of several."""

import gc
import os
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta

import psutil
import ray

from search.execution.resources import Resources
from search.execution.transfer import HeadNode
from trainables.data.cache.store import Pins
from trainables.plugins import Additions, add_all
from trainables.training.work import Rung, RungResult, Task

# Ranks wait for one another while one copies the data to its node.
COLLECTIVE_TIMEOUT = timedelta(hours=1)


class PeerLost(Exception):
    """Another rank of the trial stopped answering."""


@dataclass(frozen=True)
class WorkerConfig:
    """What every worker of a run is told once."""

    task: Task
    head_node: HeadNode
    additions: Additions
    # Replaces the training, to measure or test the engine alone.
    stand_in: Callable[[Task, Rung], RungResult] | None = None


class Worker:
    def __init__(self, worker_config: WorkerConfig, resources: Resources, rank: int = 0) -> None:
        self._worker_config, self._resources, self._rank = worker_config, resources, rank
        self._device_index = 0
        self._pins = Pins()
        add_all(worker_config.additions)

    def address(self) -> tuple[str, int, list[str]]:
        """This node's address, a port that is held for the ranks to meet at, and its GPUs."""
        host = ray.util.get_node_ip_address()
        # torch would listen on every interface if it opened the socket itself.
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._listener = socket.create_server((host, 0), family=family)
        return host, self._listener.getsockname()[1], [str(gpu) for gpu in ray.get_gpu_ids()]

    def join(self, addresses: Sequence[tuple[str, int, list[str]]]) -> None:
        if self._worker_config.stand_in:
            return  # Its GPUs may be logical only.
        host, _, own_gpus = addresses[self._rank]
        if own_gpus:  # NCCL is only fast between GPUs that see each other.
            neighbours = [gpu for there, _, gpus in addresses if there == host for gpu in gpus]
            os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(neighbours)
            self._device_index = neighbours.index(own_gpus[0])
        for interface, entries in psutil.net_if_addrs().items():
            if any(entry.address == host for entry in entries):
                os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
                os.environ.setdefault("NCCL_SOCKET_IFNAME", interface)
        import torch.distributed as distributed

        first, size = self._rank == 0, self._resources.workers
        store = distributed.TCPStore(
            *addresses[0][:2],
            world_size=size,
            is_master=first,
            master_listen_fd=self._listener.detach() if first else None,
        )
        self._listener.close()
        backend = "cpu:gloo,cuda:nccl" if own_gpus else "gloo"
        distributed.init_process_group(
            backend, store=store, rank=self._rank, world_size=size, timeout=COLLECTIVE_TIMEOUT
        )

    def train(self, rung: Rung) -> RungResult:
        task, head_node = self._worker_config.task, self._worker_config.head_node
        head_node.fetch_cached(task.arrays.files(rung.candidate.size), self._pins)
        with head_node.localised(rung) as local:
            return (self._worker_config.stand_in or self._train)(task, local)

    def _train(self, task: Task, rung: Rung) -> RungResult:
        import cv2
        import torch

        from trainables.training.distributed import ProcessGroup
        from trainables.training.rung import train_rung

        resources = self._resources
        torch.set_num_threads(max(1, int(resources.cpus)))
        cv2.setNumThreads(max(1, int(resources.cpus)))
        device = torch.device("cuda", self._device_index) if resources.gpus else torch.device("cpu")
        if resources.gpus:
            torch.cuda.set_device(device)
            # A trial that outgrows its share must not take its neighbour down.
            torch.cuda.set_per_process_memory_fraction(float(resources.gpus), device)
            torch.backends.cudnn.benchmark = True
            gc.collect()
            torch.cuda.empty_cache()
        try:
            return train_rung(task, rung, ProcessGroup(device, self._rank, resources.workers))
        except RuntimeError as error:
            is_network = isinstance(error, torch.distributed.DistError) or "gloo/" in str(error)
            if is_network:
                raise PeerLost(str(error)) from error
            raise
