"""What an architecture costs, from a disk cache where it has been counted before."""

import hashlib
import json
import math
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

from spaces.candidate import Architecture, resized_shape
from spaces.catalog import backbones, heads
from spaces.catalog.compatibility import padded_shape, why_not
from spaces.errors import UserError
from trainables.files import atomic_write, cache_folder

OTSU_OPERATIONS = 6  # Per pixel: minimum, maximum, shift, scale, count and compare.


@dataclass(frozen=True)
class Cost:
    # Billions of multiply-accumulates for one whole photo, as fvcore counts them, with attention.
    gflops: float
    params: int
    # The float32 activations that are kept for the backward pass, for one training image or crop.
    activation_mb: float


def count(architecture: Architecture, photo: tuple[int, int] | None = None) -> Cost:
    """The cost of `architecture`, or a UserError that says why it cannot be built.

    One with a `scale` needs the height and width of the `photo`.
    """
    if reason := why_not(architecture, batch_size=2):
        raise UserError(f"{reason}.")
    if photo is None and architecture.scale:
        raise UserError("The cost at a scale depends on the photo's size. Give it with --photo.")
    shape = resized_shape(photo or (), architecture.size)
    head = heads.HEADS[architecture.head]
    if not head.trains:
        return Cost((head.operations + OTSU_OPERATIONS) * math.prod(shape) / 1e9, 0, 0.0)
    shape = padded_shape(architecture, shape)
    # A user's own backbone may be edited between runs and keep its name.
    lasting = backbones.backbone_row(architecture.backbone).factory is None
    path = _entry(architecture, shape)
    if lasting:
        with suppress(OSError, ValueError, TypeError):  # Missing or damaged: count again.
            return Cost(**json.loads(path.read_text()))

    from trainables.models.cost.tracing import trace

    gflops, params, activation_mb = trace(architecture, shape)
    cost = Cost(gflops, params, activation_mb * architecture.side**2 / math.prod(shape))
    if lasting:
        with (
            suppress(OSError),
            atomic_write(path) as partial,
        ):  # A cache that is full only costs time.
            partial.write_text(json.dumps(asdict(cost)))
    return cost


def _entry(architecture: Architecture, shape: tuple[int, int]) -> Path:
    keys = architecture.as_written() | {"decoder_width": float(architecture.decoder_width)}
    key = json.dumps([keys, shape, _definitions()])
    return cache_folder() / "flops" / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"


@cache
def _definitions() -> str:
    """A digest of the code that defines the networks, so that no count outlives it."""
    digest = hashlib.sha256()
    for library in ("torch", "timm", "segmentation-models-pytorch", "fvcore"):
        digest.update(version(library).encode())
    tables = [Path(heads.__file__), Path(backbones.__file__)]
    for source in sorted(Path(__file__).parents[1].rglob("*.py")) + tables:
        digest.update(source.read_bytes())
    return digest.hexdigest()
