"""A network's time for one whole photo, in onnxruntime on one thread of this machine's CPU.

It is measured while other trials run. So it is the thread's own CPU time, which does not count
waiting for a core, and the least of several runs, since neighbours can only add to it.
"""

import math
import time
from dataclasses import replace
from functools import cache

import numpy as np
import torch

from spaces.candidate import Architecture, resized_shape
from spaces.catalog.compatibility import padded_shape
from trainables.inference.export.graph import oldest_opset, refusing, traced
from trainables.inference.export.time_models import open_session
from trainables.models.build import build_model
from trainables.models.cost.flops import count

THREADS = 1
FEWEST_RUNS, SECONDS = 3, 0.15
# A larger pass is timed at this size, and scaled by its FLOPs. Below a megapixel or so a small
# network's maps stay in the CPU's cache, and it is up to three times as fast for each pixel.
MOST_PIXELS, MOST_GFLOPS = 1.5e6, 10
_STRIDE, _SMALLEST_SQUARE = 32, 256


@cache
def latency_ms(architecture: Architecture, photo: tuple[int, int]) -> float:
    """For a photo of this height and width, without the resizing. Weights make no difference.

    Raises `UserError` for a network that cannot be exported.
    """
    gflops = count(architecture, photo).gflops
    timed = _affordable(architecture, photo, gflops)
    return _fastest_ms(timed, photo) * gflops / count(timed, photo).gflops


def _affordable(architecture: Architecture, photo: tuple[int, int], gflops: float) -> Architecture:
    pixels = math.prod(resized_shape(photo, architecture.size))
    share = math.sqrt(min(MOST_PIXELS / pixels, MOST_GFLOPS / gflops))
    if share >= 1:
        return architecture
    if architecture.scale:
        return replace(architecture, scale=share * architecture.scale)
    side = max(round(share * architecture.side / _STRIDE) * _STRIDE, _SMALLEST_SQUARE)
    return replace(architecture, resolution=min(side, architecture.side))


def _fastest_ms(architecture: Architecture, photo: tuple[int, int]) -> float:
    shape = padded_shape(architecture, resized_shape(photo, architecture.size))
    with torch.random.fork_rng(devices=[]):
        module, image = build_model(architecture, pretrained=False), torch.rand(1, 3, *shape)
    with refusing(architecture):
        return least_ms(traced(module.eval(), image, oldest_opset(architecture)), image.numpy())


def least_ms(graph: bytes, image: np.ndarray) -> float:
    """From `image` to the graph's first output."""
    # With a memory pattern, the second run would take all its memory anew, as the first does.
    session = open_session(graph, THREADS, enable_mem_pattern=False)
    first = [session.get_outputs()[0].name]
    times: list[float] = []
    end = time.thread_time() + SECONDS
    while len(times) < FEWEST_RUNS or time.thread_time() < end:
        own, wall = time.thread_time(), time.perf_counter()
        session.run(first, {"image": image})
        # Windows counts CPU time in steps of 16 ms, so there it can be 0.
        times.append(time.thread_time() - own or time.perf_counter() - wall)
    return 1000 * min(times)
