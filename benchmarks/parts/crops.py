"""A training step on crops of small and of large photos, and a very large photo in tiles.

With SEGFRONT_TEST_DATA set, the steps are timed on its cherry and hrf; else on generated photos.
"""

import math
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image

from benchmarks.parts.data import write_large_pairs
from benchmarks.parts.timing import Timing, best_of
from benchmarks.tasks import task_of
from spaces.auto import REFERENCE
from spaces.candidate import Architecture
from trainables.data.demo import draw_tree, write_demo
from trainables.models.build import build_model
from trainables.models.saved import ModelCard, save_model
from trainables.training.checkpoint import Checkpoint
from trainables.training.rung import CPU
from trainables.training.step import TrainStep
from trainables.training.trainer import Trainer
from trainables.training.work import Rung

CANDIDATE, TURNS = replace(REFERENCE, scale=0.5, steps=720, rotate=True), 6
PREDICTED = (
    Architecture("twig", scale=1.0, depth=5, decoder_width=2),
    Architecture("unet", "resnet18", scale=1.0, depth=4, decoder_width=0.25),
)
PREDICT = """
import sys
from trainables.inference.predictor import Predictor
from trainables.predict import predict_folder
predict_folder(Predictor.load(sys.argv[1]), sys.argv[2], sys.argv[3], overlays=True)
print(next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
"""


def measure(folder: Path) -> Iterator[Timing]:
    if real := os.environ.get("SEGFRONT_TEST_DATA"):
        small, large = Path(real, "cherry"), Path(real, "hrf")
    else:
        write_demo(small := folder / "384x384", 40, 384)
        write_large_pairs(large := folder / "3024x4032", 20)
    (on_small, _), (on_large, bare) = epochs_on(small), epochs_on(large)
    turns = [[best_of(epoch, 1) for epoch in (on_small, on_large, bare)] for _ in range(TURNS)]
    small_step, step, bare_step = np.median(turns, axis=0) * CANDIDATE.epochs / CANDIDATE.steps
    yield Timing("crop step", f"Twig, {large.name}", step, f"on {small.name}", small_step)
    yield Timing("crop step", f"Twig, {large.name}", step, "on tensors in memory", bare_step)

    photo = cv2.resize(draw_tree(1000, np.random.default_rng(0))[0], (10_000, 10_000))
    Image.fromarray(photo).save(folder / "huge.jpg")
    for architecture in PREDICTED:
        weights = build_model(architecture, pretrained=False).state_dict()
        save_model(folder / "model", weights, ModelCard(architecture, 0))
        command = [sys.executable, "-c", PREDICT, folder / "model", folder / "huge.jpg"]
        started = time.perf_counter()
        peak_kb = int(subprocess.check_output([*command, folder / architecture.head]))
        label = f"{architecture.head} at scale 1, 100 MP"
        yield Timing("predict", label, time.perf_counter() - started, peak_mb=peak_kb / 1024)


def epochs_on(data: Path) -> tuple[Callable[[], None], Callable[[], None]]:
    """An epoch as a trial trains it, and the same number of bare steps."""
    task, rung = (
        task_of(data, [CANDIDATE.size], {"foreground": "all"}),
        Rung(0, CANDIDATE, 1, None, Path()),
    )
    trainer = Trainer(task, rung, Checkpoint(), CPU)
    stream = trainer.batches.stream(task.folds[0].train, trainer.steps, np.random.default_rng(0))
    ready = [stream(step, slice(None)) for step in range(trainer.steps)]
    torch.manual_seed(0)
    step = TrainStep(CPU.place(build_model(CANDIDATE.architecture, False)), CANDIDATE, CPU, {})

    def epoch() -> None:
        trainer.train_epoch(math.inf)
        trainer.end_epoch(1.0)

    def bare() -> None:
        for batch in ready:
            step(batch, CANDIDATE.learning_rate)

    return epoch, bare
