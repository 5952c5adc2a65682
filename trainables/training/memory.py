"""Fitting a batch into memory: the estimate, and the retry with micro-batches. No torch."""

from collections.abc import Callable
from dataclasses import replace

from spaces.candidate import Candidate
from spaces.catalog.compatibility import smallest_batch
from spaces.errors import SegfrontError
from trainables.training.work import Rung, RungResult

CONTEXT_MB = 1000  # The CUDA context and cuDNN's workspace.
# Weights, gradients, Adam's two moments, and the best weights so far.
WEIGHT_COPIES = 5
# bfloat16 about halves the activations; their gradients and fragmentation take that back.
ACTIVATION_FACTOR = 1.0


def estimate_mb(candidate: Candidate, params: int, activation_mb: float, workers: int = 1) -> float:
    """The peak memory of each of `workers` processes. `activation_mb` is for one float32 image."""
    images = -(-candidate.batch_size // workers)
    weights_mb = WEIGHT_COPIES * 4 * params / 2**20
    return CONTEXT_MB + weights_mb + ACTIVATION_FACTOR * activation_mb * images


def is_out_of_memory(error: BaseException) -> bool:
    """torch reports a failed allocation on the CPU, and some in CUDA, as plain RuntimeErrors."""
    signs = (
        "out of memory",
        "can't allocate memory",
        "ALLOC_FAILED",
        "could not create a primitive",
    )
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)


def with_more_micro_batches(rung: Rung, workers: int) -> Rung:
    """`rung` with its batch cut into more micro-batches; an error if it cannot be."""
    candidate = rung.candidate
    smallest = smallest_batch(candidate.architecture)
    most = candidate.batch_size // workers // smallest
    if rung.micro_batches >= most:
        raise SegfrontError(
            f"Out of memory, even with {smallest} of the batch's images at a time. "
            "It needs a lower resolution, a smaller crop or a device with more memory."
        )
    return replace(rung, micro_batches=min(2 * rung.micro_batches, most))


def retry_out_of_memory(
    train: Callable[[Rung], RungResult], rung: Rung, workers: int = 1
) -> RungResult:
    """Call `train`, with ever smaller micro-batches while it runs out of memory."""
    while True:
        try:
            return replace(train(rung), micro_batches=rung.micro_batches)
        except Exception as error:
            if not is_out_of_memory(error):
                raise
        # Outside the handler, whose traceback keeps the failed attempt's tensors alive.
        rung = with_more_micro_batches(rung, workers)
