"""Which candidates get the compute, and what came of it. The public names load at first use."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from search.engine.sampler.pareto import ParetoSampler
    from search.engine.session import run
    from search.results.folder import Run, load_run
    from search.results.models import load_model
    from spaces.errors import SegfrontError, UserError
    from trainables.plugins import add_backbone, add_loss, add_metric

_MODULES = {
    "ParetoSampler": "search.engine.sampler.pareto",
    "run": "search.engine.session",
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
    "add_metric", "load_model", "load_run", "run",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'search' has no attribute '{name}'")
    return getattr(importlib.import_module(_MODULES[name]), name)
