"""Times training on a CUDA device against a plain loop, with `trainables` alone.

python -m benchmarks.gpu [--compile]

The plain loop has PyTorch's defaults (float32, with TF32 convolutions), cuDNN's autotuning, and
pinned batches that are already resized. Ours also reads the cache and augments.
"""

import math
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
import torch

from benchmarks.tasks import task_of
from search.cli.output import format_option, print_rows, say
from spaces.candidate import Candidate
from trainables.data.demo import write_demo
from trainables.losses.terms import build_loss
from trainables.models.build import build_model
from trainables.training.checkpoint import Checkpoint
from trainables.training.distributed import ProcessGroup
from trainables.training.trainer import Trainer
from trainables.training.work import Rung, Task

RESOLUTIONS = (256, 512)
BACKBONES = ("resnet34", "mit_b0")
PHOTOS, EPOCHS = 270, 4
Epoch = Callable[[], None]


def plain(task: Task, candidate: Candidate) -> Epoch:
    model, loss_of = build_model(candidate.architecture, False).cuda(), build_loss(candidate)
    optimizer, size = torch.optim.AdamW(model.parameters()), candidate.batch_size
    arrays = (
        task.arrays.images(candidate.resolution),
        task.arrays.masks(candidate.resolution)[..., :1],
    )
    batches = [
        [
            (torch.from_numpy(array[rows]).permute(0, 3, 1, 2) / 255).contiguous().pin_memory()
            for array in arrays
        ]
        for rows in np.resize(task.folds[0].train, (task.steps_per_epoch(candidate), size))
    ]

    def epoch() -> None:
        with torch.backends.cudnn.flags(enabled=True, benchmark=True):
            for batch in batches:
                images, masks = (part.cuda(non_blocking=True) for part in batch)
                optimizer.zero_grad()
                loss_of(model(images), masks, torch.ones_like(masks), None).backward()
                optimizer.step()

    return epoch


def ours(task: Task, candidate: Candidate, compiled: bool = False) -> Epoch:
    rung = Rung(0, candidate, candidate.epochs, None, Path())
    trainer = Trainer(task, rung, Checkpoint(), ProcessGroup(torch.device("cuda", 0)))
    if compiled:
        trainer.model.compile(dynamic=False)

    def epoch() -> None:
        trainer.train_epoch(math.inf)
        trainer.end_epoch(1.0)

    return epoch


def seconds(epoch: Epoch) -> tuple[float, float]:
    """What the first epoch takes beyond a later one, and the median later one."""
    times = []
    for _ in range(EPOCHS):
        started = time.perf_counter()
        epoch()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    later = float(np.median(times[1:]))
    return times[0] - later, later


@click.command(help=__doc__)
@click.option("--compile", "compiled", is_flag=True, help="Add torch.compile to ours.")
@format_option
def main(compiled: bool, output_format: str) -> None:
    if not torch.cuda.is_available():
        raise click.UsageError("This benchmark needs a CUDA device.")
    say(f"{torch.cuda.get_device_name(0)}, torch {torch.__version__}")
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        write_demo(Path(scratch), PHOTOS, max(RESOLUTIONS), 0)
        task = task_of(Path(scratch), RESOLUTIONS)
    for candidate in [Candidate("unet", name, side) for name in BACKBONES for side in RESOLUTIONS]:
        images = task.steps_per_epoch(candidate) * candidate.batch_size
        warm_up, own = seconds(ours(task, candidate, compiled))
        _, theirs = seconds(plain(task, candidate))
        rows.append(
            {
                "backbone": candidate.backbone,
                "resolution": candidate.resolution,
                "images_a_second": images / own,
                "plain": images / theirs,
                "speed_up": theirs / own,
                "warm_up_seconds": warm_up,
            }
        )
    print_rows(rows, output_format)


if __name__ == "__main__":
    main()
