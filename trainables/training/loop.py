"""The optimiser steps of one fold."""

import math
import time
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils.checkpoint import checkpoint as recomputed

from spaces.errors import SegfrontError
from trainables.losses import build_loss
from trainables.models.build import build_model, start_at_share
from trainables.training.augment import draw_changes
from trainables.training.batches import Batches
from trainables.training.checkpoint import Checkpoint, Tensors
from trainables.training.group import Group
from trainables.training.work import Rung, Task

OPTIMIZERS = {"adamw": torch.optim.AdamW, "adam": torch.optim.Adam}
STATISTICS_STEPS = (4, 30)  # The least and the most.


class MicroBatched(nn.Module):
    """Runs a batch in parts, and each part again during the backward pass.

    Only one part's activations exist at a time, yet the loss sees the whole batch's logits. Adding
    up gradients instead would change Dice, which is no sum over images.
    """

    def __init__(self, model: nn.Module, parts: int) -> None:
        super().__init__()
        self.model, self.parts = model, parts

    def forward(self, images: Tensor) -> Tensor:
        parts = images.tensor_split(self.parts)
        return torch.cat([recomputed(self.model, part, use_reentrant=False) for part in parts])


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
        self.batches = Batches(task.arrays, candidate, group)
        self.steps = task.steps_per_epoch(candidate.batch_size, state.fold)
        if candidate.epochs:
            parts = rung.micro_batches
            self._forward = group.parallel(
                MicroBatched(self.model, parts) if parts > 1 else self.model
            )
            self._loss = build_loss(candidate, group.total)
            self._optimizer = OPTIMIZERS[candidate.optimizer](
                self.model.parameters(), weight_decay=candidate.weight_decay, fused=True
            )
            self._restore_moments()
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

        norms = [module for module in self.model.modules() if isinstance(module, _BatchNorm)]
        averaged_from = self.steps - self._statistics_steps()
        self._forward.train()
        losses = torch.tensor(state.epoch_loss, device=group.device)
        while state.step < self.steps:
            step = state.step
            for norm in norms:  # This momentum makes the running statistics a plain mean.
                norm.momentum = 1 / max(1, step - averaged_from + 1)
            self._seed_dropout(int(seeds[step]) + group.rank)
            self._optimizer.param_groups[0]["lr"] = self.learning_rate(
                state.epoch * self.steps + step
            )
            batch = self.batches.get(
                order[step, own], None if changes is None else changes[step, own]
            )
            with group.precision():
                logits = self._forward(batch.images)
            loss = self._loss(logits, batch.target, batch.valid, batch.skeleton)
            loss.backward()
            self._optimizer.step()
            self._optimizer.zero_grad()
            losses += loss.detach()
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
        moments = {
            f"{index}/{name}": tensor
            for index, own in self._optimizer.state_dict()["state"].items()
            for name, tensor in own.items()
        }
        best_is_current = state.best_epoch == state.epoch and not state.step
        best = {} if best_is_current else state.best_weights
        return replace(state, weights=self.model.state_dict(), moments=moments, best_weights=best)

    def _statistics_steps(self) -> int:
        """How many of an epoch's last steps give BatchNorm's statistics for validation.

        The usual moving average lags so far behind fast-moving weights that early scores, which
        halving relies on, are noise. The window widens as the learning rate falls.
        """
        slowed = self.candidate.learning_rate / self.learning_rate(self.state.epoch * self.steps)
        wanted = max(STATISTICS_STEPS[0], self.steps // 3) * slowed
        return round(min(wanted, STATISTICS_STEPS[1], self.steps))

    def _copy_weights(self) -> Tensors:
        return {name: tensor.clone() for name, tensor in self.model.state_dict().items()}

    def _restore_moments(self) -> None:
        state = self.state
        if state.best_epoch and not state.best_weights:
            state.best_weights = self._copy_weights()
        parameters = list(self.model.parameters())
        for key, saved in state.moments.items():
            index, name = key.split("/")
            parameter = parameters[int(index)]
            # The fused step walks a parameter and its moments in memory order, so all must share
            # one layout. `load_state_dict` would keep the file's.
            like = saved.to(parameter.device) if name == "step" else parameter
            self._optimizer.state[parameter][name] = torch.empty_like(like).copy_(saved)

    def _seed_dropout(self, seed: int) -> None:
        on_gpu = self.group.device.type == "cuda"
        (torch.cuda.manual_seed if on_gpu else torch.default_generator.manual_seed)(seed)

    def _finite(self, kind: str, loss: float) -> float:
        if not math.isfinite(loss):
            raise SegfrontError(
                f"The {kind} loss became NaN or infinite in epoch {self.state.epoch + 1}, "
                f"at a learning rate of {self.candidate.learning_rate:.3g}."
            )
        return loss
