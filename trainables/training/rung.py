"""One rung of one trial, from its checkpoint to the next checkpoint or the finished model."""

import logging
import statistics
import time
from itertools import starmap
from typing import Any

import numpy as np
import torch

from spaces.catalog.metrics import METRICS
from spaces.errors import UserError
from trainables.inference.export.latency import latency_ms
from trainables.metrics.scoring import Scores, mean_scores
from trainables.models.saved import ModelCard, save_model
from trainables.threads import fitted_threads
from trainables.training.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from trainables.training.distributed import ProcessGroup
from trainables.training.trainer import Trainer
from trainables.training.validation import (
    check_saved,
    choose_threshold,
    score_images,
    validate,
    validate_recalibrated,
)
from trainables.training.work import FinalScores, Rung, RungResult, Task

logger = logging.getLogger(__name__)

CPU = ProcessGroup(torch.device("cpu"))


def train_rung(task: Task, rung: Rung, group: ProcessGroup = CPU) -> RungResult:
    """Every rank of `group` calls this, and the first writes the file.

    Folds are trained one after another. The curve and the weights that are kept are the first's.
    """
    started = time.monotonic()
    deadline = started + rung.seconds
    state = load_checkpoint(rung.source) if rung.source else Checkpoint()
    curve: list[dict[str, Any]] = []
    if rung.stop_epoch >= rung.candidate.epochs:
        _latency(task, rung, group)  # Now, while the deadline can still make up for it.
    final, validation_seconds = None, 0.0
    while final is None:
        trainer = Trainer(task, rung, state, group)
        rows, seconds = _train(trainer, rung, deadline, started + rung.final_seconds)
        validation_seconds += seconds
        curve += [] if state.fold else rows
        if not trainer.finished:
            if group.rank == 0:
                save_checkpoint(trainer.checkpoint(), rung.target)
            break
        if _is_beaten(curve, rung):
            if group.rank == 0:
                save_model(rung.target, trainer.model.state_dict(), _card(task, rung))
            break
        trainer.keep_best()
        state = Checkpoint(
            fold=state.fold + 1,
            finished_folds=[*state.finished_folds, _score_fold(trainer)],
            kept_weights=state.kept_weights or trainer.model.state_dict(),
        )
        validation_seconds += state.finished_folds[-1]["seconds"]
        if state.fold == len(task.folds):
            final = _finish(trainer, rung, state)
    return RungResult(
        trained=state.finished_folds[0]["epochs"] if state.fold else state.epoch,
        seconds=time.monotonic() - started,
        curve=curve,
        steps=curve[-1]["steps"] if curve and rung.candidate.increment else None,
        final=final,
        validation_seconds=validation_seconds,
        gpu_mb=torch.cuda.mem_get_info(group.device)[1] / 2**20 if group.on_gpu else None,
    )


def _train(
    trainer: Trainer, rung: Rung, deadline: float, end: float
) -> tuple[list[dict[str, Any]], float]:
    """A row for each epoch that ends, and the seconds that their validation took."""
    task, state, rows, validation_seconds = trainer.task, trainer.state, [], 0.0
    while not trainer.finished and state.epoch < rung.stop_epoch:
        if not (
            trainer.train_epoch(min(deadline, end)) or trainer.group.any(time.monotonic() > end)
        ):
            break
        started = time.monotonic()
        if trainer.candidate.increment and state.step:
            trainer.adopt_average()
        ends_rung = state.epoch + 1 == rung.stop_epoch
        names = task.rung_metrics if ends_rung or rung.score_every_epoch else ()
        check = (
            validate_recalibrated
            if names and state.epoch + 1 < trainer.candidate.epochs
            else validate
        )
        with fitted_threads():
            validation = check(trainer, names)
        seconds = time.monotonic() - started
        validation_seconds += seconds
        rows.append(
            {
                "epoch": state.epoch + 1,
                "train_loss": state.epoch_loss / state.step if state.step else None,
                "steps": state.step,
                "val_loss": validation.loss,
                "learning_rate": trainer.learning_rate(trainer.first_step),
                "seconds": state.epoch_seconds + seconds,
                "val_swept_iou": validation.swept_iou,
                **{f"val_{name}": mean for name, mean in mean_scores(validation.images).items()},
            }
        )
        trainer.end_epoch(validation.loss)
        if trainer.group.any(time.monotonic() > deadline):
            break
    return rows, validation_seconds


def _is_beaten(curve: list[dict[str, Any]], rung: Rung) -> bool:
    def at_least(name: str, theirs: float) -> bool:
        own = curve[-1][f"val_{name}"]
        return own is None or (theirs >= own if METRICS[name].higher_is_better else theirs <= own)

    return any(all(starmap(at_least, rival.items())) for rival in rung.rivals)


def _card(task: Task, rung: Rung, **known: Any) -> ModelCard:
    known = {"threshold": task.threshold or 0.5, "intensity": task.arrays.intensity} | known
    known |= {"thin_width": task.thin_width, "photo_shape": task.photo_shape}
    return ModelCard(rung.candidate.architecture, rung.trial_id, **known)


def _latency(task: Task, rung: Rung, group: ProcessGroup) -> float | None:
    """A process times an architecture once. A network that ONNX cannot hold has no latency."""
    if rung.latency_ms or group.rank:
        return rung.latency_ms
    try:
        return latency_ms(rung.candidate.architecture, task.photo_shape)
    except UserError as error:
        logger.warning(f"Trial {rung.trial_id} has no latency_ms. {error}")
        return None


def _score_fold(trainer: Trainer) -> dict[str, Any]:
    task, started = trainer.task, time.monotonic()
    val = task.folds[trainer.state.fold].val
    threshold = choose_threshold(trainer)
    val_images, recalls = score_images(trainer, val, threshold)
    return {
        "epochs": trainer.state.epoch,
        "val": val_images,
        "test": score_images(trainer, task.test, threshold)[0],
        "threshold": threshold,
        "recall_curve": recalls,
        "seconds": time.monotonic() - started,
    }


def _finish(trainer: Trainer, rung: Rung, state: Checkpoint) -> FinalScores:
    task, folds = trainer.task, state.finished_folds
    threshold = folds[0].get("threshold", 0.5)  # A checkpoint of format 1 has none.
    if trainer.group.rank == 0:
        card = _card(task, rung, threshold=threshold, recall_curve=folds[0]["recall_curve"])
        save_model(rung.target, state.kept_weights, card)
        trainer.model.load_state_dict(state.kept_weights)
        check_saved(trainer, rung.target)
    columns: Scores = {"latency_ms": _latency(task, rung, trainer.group), "threshold": threshold}
    for split in ("val", "test"):
        means = [mean_scores(fold[split]) for fold in folds]
        for name, mean in mean_scores(means).items():
            columns[f"{split}_{name}"] = mean
            defined = [value for fold in means if (value := fold[name]) is not None]
            if len(defined) > 1:
                columns[f"{split}_{name}_std"] = statistics.stdev(defined)
    rows = {"val": [row for fold in folds for row in fold["val"]], "test": folds[0]["test"]}
    return FinalScores(
        columns,
        image_scores={
            split: np.array([[row[name] for name in task.metrics] for row in own], np.float32)
            for split, own in rows.items()
        },
        seconds=folds[-1]["seconds"],
    )
