"""A process that trains rungs, alone or as one rank of several."""

import gc
import os
import socket
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import psutil
import ray

from search.execution.faults import Failure, UnusableGpu, WorkerError, fault_of
from search.execution.resources import Resources
from search.execution.transfer import HeadNode
from spaces.errors import SegfrontError
from trainables.data.cache.store import Pins
from trainables.plugins import Additions, add_all
from trainables.training.memory import is_out_of_memory
from trainables.training.work import Rung, RungResult, Task

if TYPE_CHECKING:
    import torch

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
    pretrained: dict[str, Path]  # By backbone: the head's copy of its weights.
    # Replaces the training, to measure or test the engine alone.
    stand_in: Callable[[Task, Rung], RungResult] | None = None


class Worker:
    def __init__(self, worker_config: WorkerConfig, resources: Resources, rank: int = 0) -> None:
        self._worker_config, self._resources, self._rank = worker_config, resources, rank
        self._device_index = 0
        self._device: torch.device | None = None  # The GPU, once it has been used.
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
        """Raises `WorkerError`, unless another process is at fault."""
        config, node = self._worker_config, ray.get_runtime_context().get_node_id()
        try:
            config.head_node.fetch_cached(config.task.arrays.files(rung.candidate.size), self._pins)
            with config.head_node.localised(rung) as local:
                return replace((config.stand_in or self._train)(config.task, local), node=node)
        except Exception as error:
            cause = root_cause(error)
            if isinstance(cause, PeerLost | ray.exceptions.RayError):
                raise
            named = "" if isinstance(cause, SegfrontError) else f"{type(cause).__name__}: "
            fault = fault_of(cause, self._device_works())
            failure = Failure(fault, f"{named}{cause}"[:1000], node, traceback.format_exc())
        raise WorkerError(failure)  # Outside the handler, whose traceback keeps the tensors alive.

    def _device_works(self) -> bool:
        if self._device is None:
            return True
        from trainables.devices import why_unusable

        reason = why_unusable(self._device)
        return not reason or is_out_of_memory(reason)

    def _train(self, task: Task, rung: Rung) -> RungResult:
        import cv2
        import torch

        from trainables.training.distributed import ProcessGroup
        from trainables.training.rung import train_rung

        resources, candidate = self._resources, rung.candidate
        torch.set_num_threads(max(1, int(resources.cpus)))
        cv2.setNumThreads(max(1, int(resources.cpus)))
        if candidate.pretrained and candidate.backbone in self._worker_config.pretrained:
            from trainables.models.backbones.weights import use_copy

            on_head = self._worker_config.pretrained[candidate.backbone]
            use_copy(candidate.backbone, self._worker_config.head_node.fetch_weights(on_head))
        device = self._ready_gpu() if resources.gpus else torch.device("cpu")
        try:
            return train_rung(task, rung, ProcessGroup(device, self._rank, resources.workers))
        except RuntimeError as error:
            is_network = isinstance(error, torch.distributed.DistError) or "gloo/" in str(error)
            if is_network:
                raise PeerLost(str(error)) from error
            raise

    def _ready_gpu(self) -> "torch.device":
        import torch

        from trainables.devices import why_unusable

        self._device = device = torch.device("cuda", self._device_index)
        gc.collect()
        if reason := why_unusable(device):
            raise UnusableGpu(reason)
        torch.cuda.set_device(device)
        # A trial that outgrows its share must not take its neighbour down.
        torch.cuda.set_per_process_memory_fraction(float(self._resources.gpus), device)
        torch.backends.cudnn.benchmark = True
        torch.cuda.empty_cache()
        return device


def root_cause(error: BaseException) -> BaseException:
    while isinstance(error, ray.exceptions.RayTaskError):
        error = error.cause
    return error
