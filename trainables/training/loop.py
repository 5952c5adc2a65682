"""The optimiser steps of one fold."""

import math
import time
from dataclasses import replace

import numpy as np
import torch

from spaces.errors import SegfrontError
from trainables.models.build import build_model, start_at_share
from trainables.training.augment import draw_changes
from trainables.training.batches import Batches
from trainables.training.checkpoint import Checkpoint, Tensors
from trainables.training.group import Group
from trainables.training.norms import Norms, window
from trainables.training.step import Step
from trainables.training.work import Rung, Task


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
        self.batches = Batches(task.arrays, candidate, group)
        self.steps = task.steps_per_epoch(candidate.batch_size, state.fold)
        if candidate.epochs:
            self._step = Step(self.model, rung, group, state.moments)
        if state.best_epoch and not state.best_weights:
            state.best_weights = self._copy_weights()
        state.weights, state.moments = {}, {}

    @property
    def finished(self) -> bool:
        state, candidate = self.state, self.candidate
        return state.epoch >= min(candidate.epochs, state.best_epoch + candidate.patience)

    def learning_rate(self, step: int) -> float:
        """The rate at `step`, counted from the fold's start."""
        candidate = self.candidate
        if candidate.schedule == "constant":
            return candidate.learning_rate
        progress = step / (candidate.epochs * self.steps)
        return candidate.learning_rate * (1 + math.cos(math.pi * progress)) / 2

    def train_epoch(self, deadline: float) -> bool:
        """Train to the end of the epoch and return True, unless `deadline` comes first."""
        state, group, candidate = self.state, self.group, self.candidate
        started = time.monotonic()
        rng = np.random.default_rng([self.task.seed, state.fold, state.epoch])
        # Every batch is whole. The images left over differ from epoch to epoch.
        shape = (self.steps, candidate.batch_size)
        order = np.resize(rng.permutation(self.task.folds[state.fold].train), shape)
        seeds = rng.integers(2**62, size=self.steps)
        own = slice(group.rank, None, group.size)
        changes = None
        if candidate.augment or candidate.multi_scale:
            changes = group.upload(draw_changes(candidate, order.size, rng)).view(*shape, -1)

        slowed = candidate.learning_rate / self.learning_rate(state.epoch * self.steps)
        averaged_from = self.steps - window(self.steps, slowed)
        self.model.train()
        losses = torch.tensor(state.epoch_loss, device=group.device)
        while state.step < self.steps:
            step = state.step
            self._seed_dropout(int(seeds[step]) + group.rank)
            self.norms.expect(step + 1 - averaged_from)
            batch = self.batches.get(
                order[step, own], None if changes is None else changes[step, own]
            )
            losses += self._step(batch, self.learning_rate(state.epoch * self.steps + step))
            state.step += 1
            if group.any(time.monotonic() > deadline):
                break
        state.epoch_loss = self._finite("training", losses.item())
        state.epoch_seconds += time.monotonic() - started
        group.share_buffers(self.model)
        return state.step == self.steps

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
