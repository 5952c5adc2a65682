"""Fitting a batch into memory: the estimate, and how far it can be cut up. No torch."""

from spaces.candidate import Candidate
from spaces.catalog.compatibility import smallest_batch
from spaces.catalog.losses import soft_skeleton_layers

CONTEXT_MB = 1000  # The CUDA context and cuDNN's workspace, or on a CPU the libraries.
# Weights, gradients, Adam's two moments, and the best weights so far.
WEIGHT_COPIES = 5
# bfloat16 about halves the activations; their gradients and fragmentation take that back.
ACTIVATION_FACTOR = 1.0
# For each pixel of a batch: the photo, its targets and the loss's tensors in float32; and what
# each layer of clDice's soft skeleton saves for the backward pass.
BATCH_BYTES, SKELETON_LAYER_BYTES = 48, 52
_OUT_OF_MEMORY = (
    "out of memory",
    "can't allocate memory",
    "ALLOC_FAILED",
    "ALLOCATION_FAILED",
    "could not create a primitive",
    "unable to find an engine",  # cuDNN 9, when no algorithm's workspace fits.
    "Unable to find a valid cuDNN algorithm",
    "running low on memory",  # Ray's memory monitor ended the worker.
)


def estimate_mb(
    candidate: Candidate,
    params: int,
    activation_mb: float,
    workers: int = 1,
    micro_batches: int = 1,
) -> float:
    """The peak memory of each of `workers` processes. `activation_mb` is for one float32 image.

    Micro-batches divide the activations, but the loss always sees the whole batch.
    """
    images = -(-candidate.batch_size // workers)
    layers = soft_skeleton_layers(candidate.side) if candidate.topology_loss == "cl_dice" else 0
    batch_bytes = images * candidate.side**2 * (BATCH_BYTES + SKELETON_LAYER_BYTES * layers)
    held_mb = (WEIGHT_COPIES * 4 * params + batch_bytes) / 2**20
    return CONTEXT_MB + held_mb + ACTIVATION_FACTOR * activation_mb * -(-images // micro_batches)


def is_out_of_memory(error: BaseException | str) -> bool:
    """torch reports a failed allocation on the CPU, and some in CUDA, as plain RuntimeErrors."""
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in _OUT_OF_MEMORY)


def micro_batch_counts(candidate: Candidate, workers: int) -> list[int]:
    """1, 2, 4 and so on, up to the most parts that each worker's batch can be cut into."""
    most = max(1, candidate.batch_size // workers // smallest_batch(candidate.architecture))
    return [min(2**power, most) for power in range((most - 1).bit_length() + 1)]
