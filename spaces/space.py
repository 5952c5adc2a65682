"""A search space: for each key, its choices or its range."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from spaces.errors import UserError
from spaces.keys import Params, Value, applicable, architecture_of
from spaces.pairs import why_not

MAX_GRID = 100_000


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool = False


@dataclass(frozen=True)
class Space:
    """Every key of a candidate. A fixed key is a choice of one."""

    keys: Mapping[str, tuple[Value, ...] | Range]
    # The only (head, backbone) pairs to try, for a space that is no full product.
    pairs: frozenset[tuple[str, str]] = frozenset()
    # Defaults for the run's options, such as a paper's protocol.
    options: Mapping[str, Any] = field(default_factory=dict)

    def choices(self, key: str) -> tuple[Any, ...]:
        """The choices of `key`, or the two ends of its range."""
        entry = self.keys[key]
        return (entry.low, entry.high) if isinstance(entry, Range) else entry

    @property
    def varying(self) -> list[str]:
        return [key for key in self.keys if len(self.choices(key)) > 1]

    @property
    def is_finite(self) -> bool:
        return not any(isinstance(entry, Range) for entry in self.keys.values())

    def complete(self, chosen: Params) -> dict[str, Any]:
        """The applicable keys, from those in `chosen` and the fixed ones."""
        return applicable({key: chosen.get(key, self.choices(key)[0]) for key in self.keys})

    def why_not(self, params: Params, workers: int = 1) -> str | None:
        """Why complete `params` cannot be trained by `workers` processes, if they cannot."""
        architecture = architecture_of(params)
        pair = (architecture.head, architecture.backbone)
        if self.pairs and "backbone" in params and pair not in self.pairs:
            return "the pair is not listed under `pairs`"
        batch_size = params.get("batch_size", workers)
        if batch_size < workers:
            return f"a batch of {batch_size} cannot be shared by {workers} workers"
        return why_not(architecture, batch_size // workers)

    def shapes(self) -> Iterator[dict[str, Any]]:
        """Params for each head, backbone and resolution, at the largest batch."""
        names = ("head", "backbone", "resolution")
        batch_size = max(self.choices("batch_size"))
        for values in itertools.product(*map(self.choices, names)):
            yield self.complete(dict(zip(names, values, strict=True), batch_size=batch_size))

    def grid(self) -> list[dict[str, Any]]:
        """Every distinct configuration."""
        size = 1
        for key, entry in self.keys.items():
            if isinstance(entry, Range):
                raise UserError(f"--sampler grid needs lists, but `{key}` is a range.")
            size *= len(entry)
        if size > MAX_GRID:
            raise UserError(f"The grid has {size:,} points; the limit is {MAX_GRID:,}.")
        points = (
            self.complete(dict(zip(self.keys, values, strict=True)))
            for values in itertools.product(*map(self.choices, self.keys))
        )
        return list({tuple(point.items()): point for point in points}.values())

    def as_written(self) -> dict[str, Any]:
        """The space in the form of a space file."""
        written: dict[str, Any] = {}
        for key, entry in self.keys.items():
            if isinstance(entry, Range):
                written[key] = asdict(entry)
            else:
                written[key] = list(entry) if len(entry) > 1 else entry[0]
        if self.pairs:
            written["pairs"] = [f"{head}/{backbone}" for head, backbone in sorted(self.pairs)]
        return written
