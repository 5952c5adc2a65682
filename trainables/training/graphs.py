"""Replaying a training step as one CUDA graph, because Python launches kernels too slowly."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from spaces.backbones import backbone_row
from spaces.candidate import NO_BACKBONE, Candidate
from trainables.losses import is_built_in
from trainables.training.batches import Batch


def is_replayable(candidate: Candidate) -> bool:
    """A graph would silently freeze any choice that unknown code makes in Python."""
    known = candidate.backbone == NO_BACKBONE or backbone_row(candidate.backbone).tested
    return known and is_built_in(candidate.loss)


class Replayed:
    """`step` for batches of one shape. A result is valid until the next call."""

    def __init__(self, step: Callable[[Batch], Tensor]) -> None:
        self._step = step
        self._warm = False
        self._graph: torch.cuda.CUDAGraph | None = None
        self._done = torch.cuda.Event()

    def __call__(self, batch: Batch) -> Tensor:
        main, side = torch.cuda.current_stream(), _side_stream(batch.images.device)
        if not self._warm:  # The first step chooses kernels and creates the optimiser's state.
            side.wait_stream(main)
            with torch.cuda.stream(side):
                self._loss = self._step(batch)
            main.wait_stream(side)
            self._warm = True
            return self._loss
        if self._graph is None:
            self._graph, self._batch = torch.cuda.CUDAGraph(), batch
            with torch.cuda.graph(self._graph, stream=side):
                self._loss = self._step(batch)
        for fixed, new in zip(self._batch, batch, strict=True):
            if fixed is not None and new is not None:
                fixed.copy_(new)
        self._graph.replay()
        # Stay one step ahead of the device, or the waiting batches would fill the host's memory.
        self._done.synchronize()
        self._done.record()
        return self._loss


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """Only one, because cuBLAS keeps a workspace for each stream that it has seen."""
    return torch.cuda.Stream(device)
