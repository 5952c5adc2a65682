"""The optimiser steps of one fold."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn
from torch.utils.checkpoint import checkpoint as recomputed

from spaces.errors import SegfrontError
from trainables.models.build import build_model, init_output_bias
from trainables.models.inherit import inherit
from trainables.models.saved import read_saved
from trainables.threads import fitted_threads
from trainables.training.averaging import WeightAverage
from trainables.training.batch_norm import BatchNormStats, window
from trainables.training.batches.crops import Crops
from trainables.training.batches.squares import Squares
from trainables.training.checkpoint import Checkpoint, Tensors
from trainables.training.distributed import ProcessGroup
from trainables.training.step import TrainStep
from trainables.training.work import Rung, Task

WARM_UP_STEPS = 20  # On crops, whose learning rates are high, and from another trial's weights.
DECAY_SHARE = 0.4  # Of the trapezoid schedule's steps. Before them, its rate is constant.


class MicroBatched(nn.Module):
    """Runs a batch in parts, and each part again during the backward pass.

    Only one part's activations exist at a time, yet the loss sees the whole batch's logits. Adding
    up gradients instead would change Dice, which is no sum over images.
    """

    def __init__(self, model: nn.Module, parts: int) -> None:
        super().__init__()
        self.model, self.parts = model, parts

    def forward(self, images: Tensor) -> Tensor:
        parts = images.tensor_split(min(self.parts, len(images)))
        return torch.cat([recomputed(self.model, part, use_reentrant=False) for part in parts])


class Trainer:
    """A model in training, from the position in `state`, which it moves along."""

    def __init__(self, task: Task, rung: Rung, state: Checkpoint, group: ProcessGroup) -> None:
        self.task, self.candidate, self.state, self.group = task, rung.candidate, state, group
        candidate = rung.candidate
        torch.manual_seed(task.seed)
        is_new = not (state.weights or rung.parent)
        model = build_model(candidate.architecture, candidate.pretrained and is_new)
        if state.weights:
            model.load_state_dict(state.weights)
        elif rung.parent:
            weights, card = read_saved(rung.parent)
            inherit(model, weights)
            if candidate.steps == 0:  # It stays the model that it was.
                self.task = replace(task, threshold=task.threshold or card.threshold)
        else:
            init_output_bias(model, task.foreground_share)
        self.model = group.place(model)
        parts = rung.micro_batches
        self.forward = MicroBatched(self.model, parts) if parts > 1 else self.model
        self.batch_norm = BatchNormStats(self.model)
        self.batches = (Crops if candidate.scale else Squares)(task, candidate, group)
        self._total_steps = task.total_steps(candidate, state.fold)
        if candidate.epochs:
            self._step = TrainStep(self.forward, candidate, group, state.moments)
        self._average = WeightAverage(self.model, state.average) if candidate.increment else None
        # A trial that goes on from another must not see that one's batches again.
        self._seed = [task.seed, rung.trial_id] if rung.parent else [task.seed]
        if state.best_epoch and not state.best_weights:
            state.best_weights = self._copy_weights()
        state.weights, state.moments, state.average = {}, {}, {}

    @property
    def finished(self) -> bool:
        state, candidate = self.state, self.candidate
        return state.epoch >= min(candidate.epochs, state.best_epoch + candidate.patience)

    @property
    def first_step(self) -> int:
        """Of the present epoch, counted from the fold's start."""
        return self._steps_before(self.state.epoch)

    @property
    def steps(self) -> int:
        """Of the present epoch."""
        return self._steps_before(self.state.epoch + 1) - self.first_step

    def learning_rate(self, step: int) -> float:
        """The schedule's rate at `step`, counted from the fold's start."""
        candidate = self.candidate
        if candidate.schedule == "constant" or candidate.increment:
            return candidate.learning_rate
        progress = step / self._total_steps
        if candidate.schedule == "trapezoid":
            return candidate.learning_rate * min(1, (1 - progress) / DECAY_SHARE)
        return candidate.learning_rate * (1 + math.cos(math.pi * progress)) / 2

    def train_epoch(self, deadline: float) -> bool:
        """Train to the end of the epoch and return True, unless `deadline` comes first."""
        state, group, candidate = self.state, self.group, self.candidate
        if not self.steps:  # The trial only scores its parent's weights.
            return True
        started = time.monotonic()
        rng = np.random.default_rng([*self._seed, state.fold, state.epoch])
        first, steps = self.first_step, self.steps
        batch = self.batches.stream(self.task.folds[state.fold].train, steps, rng)
        seeds = rng.integers(2**62, size=steps)
        own = slice(group.rank, None, group.size)

        averaged_from = steps - window(steps, candidate.learning_rate / self.learning_rate(first))
        warms_up = candidate.scale or candidate.increment
        self.model.train()
        losses = torch.tensor(state.epoch_loss, device=group.device)
        with fitted_threads() as fit_threads:
            while state.step < steps:
                fit_threads()
                step = state.step
                self._seed_dropout(int(seeds[step]) + group.rank)
                self.batch_norm.set_batch_number(step + 1 - averaged_from)
                warm_up = min(1, (first + step + 1) / WARM_UP_STEPS) if warms_up else 1
                losses += self._step(batch(step, own), warm_up * self.learning_rate(first + step))
                state.step += 1
                if self._average:
                    self._average.update(state.step)
                if group.any(time.monotonic() > deadline):
                    break
        state.epoch_loss = self._finite("training", losses.item())
        state.epoch_seconds += time.monotonic() - started
        group.share_buffers(self.model)
        return state.step == steps

    def calibration_batches(self, count: int) -> Iterator[Tensor]:
        """Training images for BatchNorm's statistics, the same on every rank, not augmented."""
        train, rng = self.task.folds[self.state.fold].train, np.random.default_rng(self.task.seed)
        batch = self.batches.stream(train, count, rng, plain=True)
        for step in range(count):
            yield from batch(step, slice(None)).images.tensor_split(self.group.size)

    def adopt_average(self) -> None:
        """End the training with the averaged weights, and statistics that are measured for them."""
        assert self._average is not None
        self._average.adopt(self.state.step)
        with fitted_threads(), self.group.precision():
            update_bn(self.calibration_batches(window(self.state.step)), self.forward)

    def end_epoch(self, val_loss: float) -> None:
        state = self.state
        self._finite("validation", val_loss)
        state.epoch += 1
        state.step, state.epoch_loss, state.epoch_seconds = 0, 0.0, 0.0
        if state.best_loss is None or val_loss < state.best_loss:
            state.best_loss, state.best_epoch = val_loss, state.epoch
            state.best_weights = self._copy_weights()

    def keep_best(self) -> None:
        """Go back to the weights with the lowest validation loss."""
        if self.state.best_weights:
            self.model.load_state_dict(self.state.best_weights)

    def checkpoint(self) -> Checkpoint:
        state = self.state
        best_is_current = state.best_epoch == state.epoch and not state.step
        best = {} if best_is_current else state.best_weights
        weights, moments = self.model.state_dict(), self._step.moments()
        average = self._average.tensors if self._average else {}
        return replace(state, weights=weights, moments=moments, average=average, best_weights=best)

    def _steps_before(self, epoch: int) -> int:
        return self._total_steps * epoch // self.candidate.epochs

    def _copy_weights(self) -> Tensors:
        return {name: tensor.clone() for name, tensor in self.model.state_dict().items()}

    def _seed_dropout(self, seed: int) -> None:
        (torch.cuda.manual_seed if self.group.on_gpu else torch.default_generator.manual_seed)(seed)

    def _finite(self, kind: str, loss: float) -> float:
        if not math.isfinite(loss):
            raise SegfrontError(
                f"The {kind} loss became NaN or infinite in epoch {self.state.epoch + 1}, "
                f"at a learning rate of {self.candidate.learning_rate:.3g}."
            )
        return loss
