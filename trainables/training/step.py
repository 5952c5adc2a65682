"""One optimiser step: forward, loss, backward and update."""

import torch
from torch import Tensor, nn

from spaces.candidate import Candidate
from trainables.losses.terms import build_loss
from trainables.training.batches.base import Batch
from trainables.training.checkpoint import Tensors
from trainables.training.distributed import ProcessGroup
from trainables.training.muon import Muon, matrices_of

# For the parameters that Muon does not take.
OPTIMIZERS = {"adamw": torch.optim.AdamW, "adam": torch.optim.Adam, "muon": torch.optim.AdamW}


class TrainStep:
    """Trains `model` on a batch and returns the loss. It never waits for the device."""

    def __init__(
        self, model: nn.Module, candidate: Candidate, group: ProcessGroup, moments: Tensors
    ) -> None:
        self._group = group
        self._forward = group.parallel(model)
        self._loss = build_loss(candidate, group.total)
        matrices = matrices_of(model) if candidate.optimizer == "muon" else []
        self._muon, taken = Muon(matrices, candidate.weight_decay), set(matrices)
        parameters = [parameter for parameter in model.parameters() if parameter not in taken]
        self._optimizer = OPTIMIZERS[candidate.optimizer](
            parameters, weight_decay=candidate.weight_decay, fused=True
        )
        for key, saved in moments.items():
            index, name = key.split("/")
            if name == "muon":
                self._muon.momenta[int(index)].copy_(saved)
                continue
            parameter = parameters[int(index)]
            # The fused step walks a parameter and its moments in memory order, so all must share
            # one layout. `load_state_dict` would keep the file's.
            like = saved.to(parameter.device) if name == "step" else parameter
            self._optimizer.state[parameter][name] = torch.empty_like(like).copy_(saved)

    def __call__(self, batch: Batch, learning_rate: float) -> Tensor:
        self._optimizer.param_groups[0]["lr"] = learning_rate
        with self._group.precision():
            logits = self._forward(batch.images)
        loss = self._loss(logits, batch.target, batch.valid, batch.skeleton)
        loss.backward()
        self._muon.step(learning_rate)
        self._optimizer.step()
        self._optimizer.zero_grad()
        return loss.detach()

    def moments(self) -> Tensors:
        return {f"{index}/muon": tensor for index, tensor in enumerate(self._muon.momenta)} | {
            f"{index}/{name}": tensor
            for index, own in self._optimizer.state_dict()["state"].items()
            for name, tensor in own.items()
        }
