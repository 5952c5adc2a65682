"""An epoch, validation and checkpoints, for a small and a larger model."""

import math
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader

from benchmarks.parts.timing import Timing, best_of
from benchmarks.tasks import task_of
from spaces.candidate import Candidate
from spaces.data_options import DataOptions
from trainables.data.dataset import load_dataset
from trainables.data.demo import draw_tree
from trainables.losses.terms import build_loss
from trainables.training.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from trainables.training.distributed import ProcessGroup
from trainables.training.trainer import Trainer
from trainables.training.validation import validate
from trainables.training.work import Rung

PAIRS, PHOTO = 40, (4032, 3024)
CANDIDATES = (
    Candidate("unet", "mobilenetv3_small", 128, 0.25),
    Candidate("unet", "resnet18", 256, 0.5),
)


def write_photos(folder: Path) -> None:
    rng = np.random.default_rng(7)
    grain = rng.integers(0, 12, (*PHOTO[::-1], 3), np.uint8)
    for name in ("images", "masks"):
        (folder / name).mkdir(parents=True)
    for index in range(PAIRS):
        photo, mask = draw_tree(512, rng)
        large = np.minimum(Image.fromarray(photo).resize(PHOTO, Image.BILINEAR), 243) + grain
        Image.fromarray(large).save(folder / "images" / f"{index}.jpg", quality=90)
        large_mask = Image.fromarray(mask).resize(PHOTO, Image.NEAREST)
        large_mask.save(folder / "masks" / f"{index}.png", compress_level=1)


def decoded(pair: object, side: int) -> tuple[torch.Tensor, torch.Tensor]:
    photo = np.array(Image.open(pair.image).convert("RGB").resize((side, side), Image.BILINEAR))
    mask = np.array(Image.open(pair.mask).resize((side, side), Image.NEAREST))
    return torch.from_numpy(photo).permute(2, 0, 1) / 255, torch.from_numpy(mask)[None] / 255


def measure(folder: Path) -> Iterator[Timing]:
    write_photos(folder / "data")
    sides = [candidate.resolution for candidate in CANDIDATES]
    dataset = load_dataset(DataOptions(data=folder / "data"))
    task = task_of(folder / "data", sides)
    for candidate in CANDIDATES:
        yield from measure_candidate(dataset, task, candidate, folder / "checkpoint")


def measure_candidate(dataset, task, candidate: Candidate, path: Path) -> Iterator[Timing]:
    group, fold = ProcessGroup(torch.device("cpu")), task.folds[0]
    rung = Rung(0, candidate, candidate.epochs, None, path)
    trainer = Trainer(task, rung, Checkpoint(), group)
    name = f"{candidate.backbone} at {candidate.resolution}, {len(fold.train)} photos of 12 MP"
    loss_of, optimizer = (
        build_loss(candidate),
        torch.optim.AdamW(trainer.model.parameters(), fused=True),
    )

    def epoch() -> None:
        trainer.train_epoch(math.inf)
        trainer.end_epoch(1.0)

    def steps(batches, exact: bool) -> None:
        for images, masks, *_ in batches:
            with group.precision(exact):
                logits = trainer.model(images)
            loss_of(logits, masks, torch.ones_like(masks), None).backward()
            optimizer.step()
            optimizer.zero_grad()

    stream = trainer.batches.stream(fold.train, trainer.steps, np.random.default_rng(0), plain=True)
    ready = [stream(step, slice(None)) for step in range(trainer.steps)]
    turns = [(best_of(epoch, 1), best_of(lambda: steps(ready, False), 1)) for _ in range(5)]
    ours, bare = np.min(turns, axis=0)
    yield Timing("epoch", name, ours, "bare steps on tensors in memory", bare)
    loader = DataLoader(
        [dataset.pairs[index] for index in fold.train],
        candidate.batch_size,
        collate_fn=lambda pairs: torch.utils.data.default_collate(
            [decoded(pair, candidate.resolution) for pair in pairs]
        ),
    )
    yield Timing(
        "epoch", name, ours, "DataLoader that decodes", best_of(lambda: steps(loader, True), 2)
    )

    name = f"{candidate.backbone} at {candidate.resolution}"
    for feature, metrics in (("validation", ()), ("validation with metrics", task.rung_metrics)):
        seconds = best_of(lambda metrics=metrics: validate(trainer, metrics, 1))
        yield Timing(feature, f"{name}, {len(fold.val)} photos", seconds)
    started = time.perf_counter()
    save_checkpoint(trainer.checkpoint(), path)
    Trainer(task, rung, load_checkpoint(path), group)
    yield Timing("checkpoint, save and continue", name, time.perf_counter() - started)
