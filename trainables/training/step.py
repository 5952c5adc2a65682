"""One optimiser step: forward, loss, backward and update."""

from torch import Tensor, nn

from spaces.candidate import Candidate
from trainables.losses.terms import build_loss
from trainables.training.adam import Adam
from trainables.training.batches.base import Batch
from trainables.training.checkpoint import Tensors
from trainables.training.distributed import ProcessGroup
from trainables.training.muon import Muon, matrices_of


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
        self._adam = Adam(parameters, candidate.weight_decay, candidate.optimizer != "adam")
        for key, saved in moments.items():
            index, name = key.split("/")
            if name == "muon":
                self._muon.momenta[int(index)].copy_(saved)
            else:
                self._adam.state_of(int(index))[name].copy_(saved)

    def __call__(self, batch: Batch, learning_rate: float) -> Tensor:
        with self._group.precision():
            logits = self._forward(batch.images)
        loss = self._loss(logits, batch.target, batch.valid, batch.skeleton)
        loss.backward()
        self._muon.step(learning_rate)
        self._adam.step(learning_rate)
        return loss.detach()

    def moments(self) -> Tensors:
        return {f"{index}/muon": tensor for index, tensor in enumerate(self._muon.momenta)} | {
            f"{index}/{name}": tensor
            for index, own in self._adam.state.items()
            for name, tensor in own.items()
        }
