"""Counting FLOPs, against fvcore on real tensors."""

import os
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import torch

from benchmarks.parts.timing import Timing, best_of
from spaces.candidate import Architecture
from trainables.models.build import build_model
from trainables.models.cost.flops import count
from trainables.models.cost.tracing import FlopCountAnalysis

SMALL = Architecture("unet", "mobilenetv3_small", 128, 0.25)
LARGE = Architecture("unet", "mit_b2", 1024)


def measure(folder: Path) -> Iterator[Timing]:
    with patch.dict(os.environ, SEGFRONT_CACHE=str(folder / "flops-cache")):
        count(Architecture("fpn", "resnet18", 64))  # The first call pays for imports.
        timings = [timing for each in (SMALL, LARGE) for timing in _counting(each)]
    yield from timings


def _counting(architecture: Architecture) -> Iterator[Timing]:
    counting, name = partial(count, architecture), _name(architecture)
    plain = best_of(partial(_count_plainly, architecture), 1)
    yield Timing("FLOPs count", name, best_of(counting, 1), "fvcore on real tensors", plain)
    yield Timing("FLOPs count, cached", name, best_of(counting))


def _count_plainly(architecture: Architecture) -> None:
    model = build_model(architecture, pretrained=False).eval()
    images = torch.zeros(1, 3, architecture.resolution, architecture.resolution)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        analysis = FlopCountAnalysis(model, images)
        analysis.unsupported_ops_warnings(False).uncalled_modules_warnings(False).total()


def _name(architecture: Architecture) -> str:
    return f"{architecture.head}, {architecture.backbone}, {architecture.resolution} px"
