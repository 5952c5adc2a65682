"""Train a grid to the end and write its curves: python -m benchmarks.curves DATA OUT.csv

`seconds` is CPU time on one thread, with each epoch's validation. The last epoch's line holds the
trial's result, which is that of its best weights.
"""

import csv
import itertools
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import click

HEADS = ("unet", "fpn")
BACKBONES = ("mobilenetv3_small", "resnet18")
RESOLUTIONS = (64, 96)
RECIPES = ((3e-4, 0.7), (1.5e-3, 1.0), (6e-3, 0.3))  # Learning rate and Dice weight.
KEYS = ("head", "backbone", "resolution", "learning_rate", "dice_weight")
SCORES = ("swept_iou", "iou", "ts_iou", "cpr")


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--epochs", default=24, show_default=True)
@click.option("--foreground", help="As for a run.")
def command(data: Path, out: Path, epochs: int, foreground: str | None) -> None:
    import torch

    from benchmarks.tasks import task_of
    from spaces.candidate import Candidate
    from trainables.models.cost.flops import count
    from trainables.training.rung import train_rung
    from trainables.training.work import Rung

    torch.set_num_threads(1)
    task = task_of(data, RESOLUTIONS, {"foreground": foreground})
    task = replace(task, metrics=task.rung_metrics)
    click.echo(f"{task.steps_per_epoch(Candidate('unet'))} steps an epoch")
    grid = itertools.product(HEADS, BACKBONES, RESOLUTIONS, RECIPES)
    with out.open("w", newline="", buffering=1) as file, tempfile.TemporaryDirectory() as scratch:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*KEYS, "gflops", "epoch", "seconds", *SCORES])
        for number, (*architecture, recipe) in enumerate(grid):
            keys = dict(zip(KEYS, [*architecture, *recipe], strict=True))
            candidate = Candidate(
                **keys, decoder_width=0.25, pretrained=True, epochs=epochs, patience=epochs
            )
            gflops = round(count(candidate.architecture).gflops, 5)
            rung = Rung(number, candidate, epochs, None, Path(scratch, "w"), score_every_epoch=True)
            start = time.process_time()
            outcome = train_rung(task, rung)
            seconds = round((time.process_time() - start) / epochs, 3)
            lines = [*outcome.curve[:-1], outcome.curve[-1] | outcome.final.columns]
            for epoch, line in enumerate(lines, 1):
                scores = [round(line[f"val_{name}"], 4) for name in SCORES]
                writer.writerow([*keys.values(), gflops, epoch, seconds, *scores])
            click.echo(f"{keys}: IoU {lines[-1]['val_iou']:.3f}, {seconds * epochs:.0f} s")


if __name__ == "__main__":
    command()
