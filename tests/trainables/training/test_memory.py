import pytest
import torch

from tests import tiny
from trainables.losses.terms import build_loss
from trainables.training.memory import CONTEXT_MB, estimate_mb, is_out_of_memory, micro_batch_counts


@pytest.mark.parametrize("side", [96, 384])
def test_the_estimate_covers_what_cl_dice_saves_for_the_backward_pass(side):
    candidate, saved = tiny.candidate(resolution=side, topology_loss="cl_dice"), {}

    def note(tensor):
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    logits, target, valid = torch.rand(3, candidate.batch_size, 1, side, side)
    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        build_loss(candidate)(logits.clone().requires_grad_(), target.clone(), valid.clone(), None)
    held = sum(saved.values()) / 2**20
    assert held <= estimate_mb(candidate, 0, 0) - CONTEXT_MB <= 1.5 * held


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", True),
        ("FIND was unable to find an engine to execute this computation", True),
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", True),
        ("CUDA error: an illegal memory access was encountered", False),
    ],
)
def test_each_librarys_words_for_out_of_memory_are_known(message, expected):
    assert is_out_of_memory(RuntimeError(message)) == expected


@pytest.mark.parametrize(
    ("batch", "workers", "counts"), [(1, 1, [1]), (8, 1, [1, 2, 4, 8]), (12, 2, [1, 2, 4, 6])]
)
def test_micro_batches_double_up_to_single_images(batch, workers, counts):
    assert micro_batch_counts(tiny.candidate(batch_size=batch), workers) == counts
