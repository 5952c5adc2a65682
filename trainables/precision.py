"""Float32 as a CPU computes it, so that a model scores the same on every device."""

from contextlib import AbstractContextManager

import torch


def full_float32() -> AbstractContextManager[None]:
    """cuDNN would otherwise round float32 convolutions to TF32's ten bits."""
    return torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
