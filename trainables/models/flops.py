"""What an architecture costs, from a disk cache where it has been counted before."""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict, astuple, dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

from spaces import backbones, heads
from spaces.candidate import Architecture
from spaces.errors import UserError
from spaces.pairs import why_not
from trainables.files import cache_folder, replacing

OTSU_OPERATIONS = 6  # Per pixel: minimum, maximum, shift, scale, count and compare.


@dataclass(frozen=True)
class Cost:
    """For one image."""

    gflops: float  # Billions of multiply-accumulates, as fvcore counts them, with attention.
    params: int
    activation_mb: float  # The float32 activations that are kept for the backward pass.


def count(architecture: Architecture) -> Cost:
    """The cost of `architecture`, or a UserError that says why it cannot be built."""
    if reason := why_not(architecture, batch_size=2):
        raise UserError(f"{reason}.")
    head = heads.HEADS[architecture.head]
    if not head.trains:
        return Cost((head.operations + OTSU_OPERATIONS) * architecture.resolution**2 / 1e9, 0, 0.0)
    # A user's own backbone may be edited between runs and keep its name.
    lasting = backbones.backbone_row(architecture.backbone).factory is None
    path = _entry(architecture)
    if lasting:
        with suppress(OSError, ValueError, TypeError):  # Missing or damaged: count again.
            return Cost(**json.loads(path.read_text()))

    from trainables.models.tracing import trace

    cost = Cost(*trace(architecture))
    if lasting:
        with suppress(OSError), replacing(path) as partial:  # A cache that is full only costs time.
            partial.write_text(json.dumps(asdict(cost)))
    return cost


def _entry(architecture: Architecture) -> Path:
    *keys, width = astuple(architecture)[:4]
    key = json.dumps([*keys, float(width), _definitions()])
    return cache_folder() / "flops" / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"


@cache
def _definitions() -> str:
    """A digest of the code that defines the networks, so that no count outlives it."""
    digest = hashlib.sha256()
    for library in ("torch", "timm", "segmentation-models-pytorch", "fvcore"):
        digest.update(version(library).encode())
    tables = [Path(heads.__file__), Path(backbones.__file__)]
    for source in sorted(Path(__file__).parent.glob("*.py")) + tables:
        digest.update(source.read_bytes())
    return digest.hexdigest()
