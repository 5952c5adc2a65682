"""What a search has to train on."""

import time

from search.execution.launcher import connected
from search.execution.resources import gpus_and_cpus, live_nodes, scalable_nodes
from spaces.auto import REFERENCE, Hardware
from trainables.parallel import usable_cores

TIMED_STEPS = 12


def find_hardware(address: str | None, gpus_per_trial: object) -> Hardware:
    """The cluster at `address` at its largest, or else this machine."""
    uses_gpus = str(gpus_per_trial) not in ("0", "0.0")
    if not address:
        return Hardware(usable_cores(), local_gpus() if uses_gpus else 0)
    with connected(address):
        gpus, cpus = max(map(gpus_and_cpus, (live_nodes(), scalable_nodes())))
    return Hardware(int(cpus), int(gpus) if uses_gpus else 0)


def local_gpus() -> int:
    import torch

    return torch.cuda.device_count()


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
