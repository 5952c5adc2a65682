"""What a search has to train on."""

import json
import logging
import os
import subprocess
import sys
import time
from functools import cache

from search.execution.launcher import connected, listed_gpus
from search.execution.nodes import Cluster, gpus_and_cpus
from spaces.auto import REFERENCE, Hardware
from spaces.settings import Settings
from trainables.parallel import usable_cores

logger = logging.getLogger(__name__)

TIMED_STEPS = 12


def find_hardware(address: str | None, gpus_per_trial: object) -> Hardware:
    """The cluster at `address` at its largest, or else this machine."""
    uses_gpus = str(gpus_per_trial) not in ("0", "0.0")
    if not address:
        return Hardware(usable_cores(), len(local_gpus()) if uses_gpus else 0)
    with connected(address):
        gpus, cpus = gpus_and_cpus(Cluster().possible)
    return Hardware(int(cpus), int(gpus) if uses_gpus else 0)


@cache
def local_gpus() -> tuple[str, ...]:
    """The GPUs that torch can compute on, as CUDA_VISIBLE_DEVICES names them."""
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if not count:
        return ()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else map(str, range(count))
    # In a process of its own, since each try holds some of the GPU's memory until the process ends.
    command = [sys.executable, "-m", "trainables.devices", str(count)]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    reasons = dict(zip(names, json.loads(output.splitlines()[-1]), strict=False))
    for name, reason in reasons.items():
        if reason:
            logger.info(f"Leaving out GPU {name}, as torch cannot compute on it: {reason}.")
    return tuple(name for name, reason in reasons.items() if not reason)


def gpus_to_use(settings: Settings) -> tuple[str, ...]:
    """For a private Ray, which by itself would also hand out others, such as a Mac's."""
    if settings.address or settings.gpus_per_trial == 0:
        return ()
    if not local_gpus() and "CUDA_VISIBLE_DEVICES" not in os.environ and listed_gpus():
        logger.info("The installed torch cannot use this machine's GPU, so the CPUs train.")
    return local_gpus()


def reference_step_seconds() -> float:
    """The time of one training step of `REFERENCE` on one of this machine's cores."""
    import torch

    from trainables.models.build import build_model
    from trainables.training.batches.base import Batch
    from trainables.training.rung import CPU
    from trainables.training.step import TrainStep

    threads, times = torch.get_num_threads(), []
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            model = CPU.place(build_model(REFERENCE.architecture, pretrained=False))
            images = torch.rand(REFERENCE.batch_size, REFERENCE.side, REFERENCE.side, 3)
        images = images.permute(0, 3, 1, 2)
        target = images[:, :1].round().contiguous()
        step = TrainStep(model, REFERENCE, CPU, {})
        for _ in range(TIMED_STEPS):
            started = time.thread_time()  # Other programs do not count.
            step(Batch(images, target, torch.ones_like(target), None), REFERENCE.learning_rate)
            times.append(time.thread_time() - started)
    finally:
        torch.set_num_threads(threads)
    return min(times)
