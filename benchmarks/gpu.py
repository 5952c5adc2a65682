"""Checks the CUDA path with `trainables` alone: python -m benchmarks.gpu

It compares bfloat16 with float32, the memory estimate with the real peak, and recovers from running
out of memory. It exits with 1 if a check fails.
"""

import gc
import sys
import tempfile
from functools import partial
from pathlib import Path

import torch

from spaces.candidate import Candidate
from spaces.data_options import DataOptions
from spaces.settings import Settings
from trainables.data.dataset import load_dataset
from trainables.data.demo import write_demo
from trainables.models.flops import count
from trainables.training.group import Group
from trainables.training.memory import CONTEXT_MB, estimate_mb, within_memory
from trainables.training.rung import train_rung
from trainables.training.task import make_task
from trainables.training.work import Outcome, Rung, Task

RESOLUTIONS = (256, 512)
BACKBONES = ("resnet34", "mit_b0")
EPOCHS = 12
IOU_TOLERANCE = 0.03


def train(task: Task, rung: Rung, group: Group) -> tuple[Outcome, float]:
    """The outcome, and the most memory that torch held, in MB."""
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    outcome = within_memory(partial(train_rung, task, group=group), rung)
    return outcome, torch.cuda.max_memory_reserved() / 2**20


def check(task: Task, candidate: Candidate, target: Path) -> list[tuple[bool, str]]:
    device = torch.device("cuda", 0)
    rung = Rung(0, candidate, EPOCHS, None, target)
    exact, _ = train(task, rung, Group(device, float32=True))
    fast, peak = train(task, rung, Group(device))
    torch.cuda.set_per_process_memory_fraction(0.7 * peak / fast.gpu_mb, device)
    squeezed, _ = train(task, rung, Group(device))
    torch.cuda.set_per_process_memory_fraction(1.0, device)

    iou = [outcome.final.columns["val_iou"] for outcome in (exact, fast, squeezed)]
    speed = exact.curve[-2]["seconds"] / fast.curve[-2]["seconds"]
    cost = count(candidate.architecture)
    estimate = estimate_mb(candidate, cost.params, cost.activation_mb) - CONTEXT_MB
    return [
        (
            abs(iou[0] - iou[1]) < IOU_TOLERANCE,
            f"IoU {iou[1]:.3f} in bfloat16 and {iou[0]:.3f} in float32, at {speed:.2f}x the speed",
        ),
        (peak <= estimate <= 2.5 * peak, f"{estimate:.0f} MB estimated, {peak:.0f} MB at the peak"),
        (
            squeezed.micro_batches > 1 and abs(iou[2] - iou[1]) < 2 * IOU_TOLERANCE,
            f"in 70% of that, {squeezed.micro_batches} micro-batches and IoU {iou[2]:.3f}",
        ),
    ]


def main() -> int:
    if not torch.cuda.is_available():
        sys.exit("This check needs a CUDA device.")
    print(torch.cuda.get_device_name(0))
    torch.backends.cudnn.benchmark = True
    passed = True
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_demo(folder / "data", 200, max(RESOLUTIONS), 0)
        dataset = load_dataset(DataOptions(data=folder / "data"), print, RESOLUTIONS)
        task, _ = make_task(dataset, RESOLUTIONS, Settings(), print)
        for backbone in BACKBONES:
            for resolution in RESOLUTIONS:
                candidate = Candidate("unet", backbone, resolution, epochs=EPOCHS)
                for good, finding in check(task, candidate, folder / "model"):
                    print(f"{'ok' if good else 'FAILED':6} {backbone} {resolution}: {finding}")
                    passed &= good
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
