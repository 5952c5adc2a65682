"""Users' own backbones, losses and metrics, recorded so that every worker can add them too."""

import runpy
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spaces.errors import UserError

if TYPE_CHECKING:
    from numpy import ndarray
    from torch import Tensor, nn

Additions = Mapping[tuple[Callable[..., None], str], tuple[Any, ...]]
ADDED: dict[tuple[Callable[..., None], str], tuple[Any, ...]] = {}


def add_backbone(name: str, factory: "Callable[[bool], nn.Module]") -> None:
    """Make `name` a value for a space's `backbone` key.

    `factory(pretrained)` returns a module that takes images with ImageNet's normalisation and
    returns a list of (N, C, H, W) maps at strides 4, 8, 16 and 32, or 2, 4, 8, 16 and 32.
    """
    from trainables.models import network

    add_all({(network.add_backbone, name): (factory,)})


def add_loss(name: str, function: "Callable[[Tensor, Tensor, Tensor], Tensor]") -> None:
    """Make `name` a value for a space's `loss` key: `function(logits, target, valid)`, a mean.

    The tensors are float32 of shape (N, 1, H, W), and `target` and `valid` are shares of a pixel.
    """
    from trainables.losses import terms

    add_all({(terms.add_loss, name): (function,)})


def add_metric(
    name: str, function: "Callable[[ndarray, ndarray], float | None]", higher_is_better: bool = True
) -> None:
    """Make `name` a metric and a possible objective: `function(truth, prediction)`, per image.

    It gets boolean masks. It returns None where the truth leaves it undefined.
    """
    from trainables.metrics import scoring

    add_all({(scoring.add_metric, name): (function, higher_is_better)})


def add_all(additions: Additions) -> None:
    for (add, name), arguments in additions.items():
        add(name, *arguments)
        ADDED[add, name] = arguments


def load_plugin(path: Path) -> None:
    """Run a Python file that calls the functions above.

    It is not imported, so what it defines travels to the workers by value.
    """
    try:
        runpy.run_path(str(path), run_name="segfront_plugin")
    except Exception as error:
        raise UserError(f"The plugin {path} failed: {type(error).__name__}: {error}") from error
