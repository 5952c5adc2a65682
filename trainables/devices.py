"""Whether torch can really compute on a GPU. As a program, it tries the first N."""

import json
import logging
import sys

import torch

from spaces.errors import cause_of

logger = logging.getLogger(__name__)


def why_unusable(device: torch.device) -> str | None:
    """None if a small computation works.

    A GPU can be listed and yet be too old for torch's kernels, or for the driver. And after a
    fatal CUDA error, every later call in that process fails.
    """
    try:
        (torch.ones(2, device=device) + 1).sum().item()
    except (RuntimeError, AssertionError) as error:  # A build without CUDA asserts.
        return cause_of(error)
    return None


def best_device() -> str:
    """The first GPU if it works, and otherwise the CPU."""
    if not torch.cuda.is_available():
        return "cpu"
    if reason := why_unusable(torch.device("cuda")):
        logger.info(f"Using the CPU, as torch cannot compute on the GPU: {reason}.")
    return "cpu" if reason else "cuda"


if __name__ == "__main__":
    print(json.dumps([why_unusable(torch.device("cuda", n)) for n in range(int(sys.argv[1]))]))
