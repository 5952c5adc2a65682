"""The optimiser steps of one fold."""

import math
import time
from dataclasses import replace

import numpy as np
import torch

from spaces.errors import SegfrontError
from trainables.models.build import build_model, start_at_share
from trainables.training.batches import Squares
from trainables.training.checkpoint import Checkpoint, Tensors
from trainables.training.crops import Crops
from trainables.training.group import Group
from trainables.training.norms import Norms, window
from trainables.training.step import Step
from trainables.training.work import Rung, Task

WARM_UP_STEPS = 20  # On crops, whose learning rates are high.
DECAY_SHARE = 0.4  # Of the trapezoid schedule's steps. Before them, its rate is constant.


class Loop:
    """A model in training, from the position in `state`, which it moves along."""

    def __init__(self, task: Task, rung: Rung, state: Checkpoint, group: Group) -> None:
        self.task, self.candidate, self.state, self.group = task, rung.candidate, state, group
        candidate = rung.candidate
        torch.manual_seed(task.seed)
        model = build_model(candidate.architecture, candidate.pretrained and not state.weights)
        if state.weights:
            model.load_state_dict(state.weights)
        else:
            start_at_share(model, task.foreground_share)
        self.model = group.place(model)
        self.norms = Norms(self.model)
        self.batches = (Crops if candidate.scale else Squares)(task, candidate, group)
        self._total_steps = task.total_steps(candidate, state.fold)
        if candidate.epochs:
            self._step = Step(self.model, rung, group, state.moments)
        if state.best_epoch and not state.best_weights:
            state.best_weights = self._copy_weights()
        state.weights, state.moments = {}, {}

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
        if candidate.schedule == "constant":
            return candidate.learning_rate
        progress = step / self._total_steps
        if candidate.schedule == "trapezoid":
            return candidate.learning_rate * min(1, (1 - progress) / DECAY_SHARE)
        return candidate.learning_rate * (1 + math.cos(math.pi * progress)) / 2

    def train_epoch(self, deadline: float) -> bool:
        """Train to the end of the epoch and return True, unless `deadline` comes first."""
        state, group, candidate = self.state, self.group, self.candidate
        started = time.monotonic()
        rng = np.random.default_rng([self.task.seed, state.fold, state.epoch])
        first, steps = self.first_step, self.steps
        batch = self.batches.stream(self.task.folds[state.fold].train, steps, rng)
        seeds = rng.integers(2**62, size=steps)
        own = slice(group.rank, None, group.size)

        averaged_from = steps - window(steps, candidate.learning_rate / self.learning_rate(first))
        self.model.train()
        losses = torch.tensor(state.epoch_loss, device=group.device)
        while state.step < steps:
            step = state.step
            self._seed_dropout(int(seeds[step]) + group.rank)
            self.norms.expect(step + 1 - averaged_from)
            warmth = min(1, (first + step + 1) / WARM_UP_STEPS) if candidate.scale else 1
            losses += self._step(batch(step, own), warmth * self.learning_rate(first + step))
            state.step += 1
            if group.any(time.monotonic() > deadline):
                break
        state.epoch_loss = self._finite("training", losses.item())
        state.epoch_seconds += time.monotonic() - started
        group.share_buffers(self.model)
        return state.step == steps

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
        return replace(state, weights=weights, moments=moments, best_weights=best)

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
