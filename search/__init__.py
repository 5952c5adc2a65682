"""Which candidates get the compute, and the results. Imports `trainables` and `spaces`, lazily."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from search.driver.session import run
    from search.driver.train import train
    from search.results.folder import Run, load_run
    from search.results.models import load_model
    from search.sampler.pareto import ParetoSampler
    from spaces.errors import SegfrontError, UserError
    from trainables.plugins import add_backbone, add_loss, add_metric

_MODULES = {
    "ParetoSampler": "search.sampler.pareto",
    "run": "search.driver.session",
    "train": "search.driver.train",
    "Run": "search.results.folder",
    "load_run": "search.results.folder",
    "load_model": "search.results.models",
    "SegfrontError": "spaces.errors",
    "UserError": "spaces.errors",
    "add_backbone": "trainables.plugins",
    "add_loss": "trainables.plugins",
    "add_metric": "trainables.plugins",
}
__all__ = [
    "ParetoSampler", "Run", "SegfrontError", "UserError", "add_backbone", "add_loss",
    "add_metric", "load_model", "load_run", "run", "train",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'search' has no attribute '{name}'")
    return getattr(importlib.import_module(_MODULES[name]), name)
