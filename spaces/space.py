"""A search space: for each key, its choices or its range."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from spaces.catalog.compatibility import why_not
from spaces.errors import UserError
from spaces.keys import Params, Value, applicable, architecture_of

MAX_GRID = 100_000
FAMILY = "family"  # The key by which a sampler chooses among a space's families.
SHAPE_KEYS = ("head", "backbone", "resolution", "scale", "crop", "depth")


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool = False

    def __contains__(self, value: Any) -> bool:
        return bool(self.low <= value <= self.high)


Entry = tuple[Value | None, ...] | Range
UNSET: Entry = (None,)


@dataclass(frozen=True)
class Space:
    """Every key of a candidate. A fixed key is a choice of one.

    A sampler has `chosen` values for the keys that vary; `complete` makes them a trial's `params`.
    """

    keys: Mapping[str, Entry]
    # The only (head, backbone) pairs to try, for a space that is no full product.
    pairs: frozenset[tuple[str, str]] = frozenset()
    # Defaults for the run's options, such as a paper's protocol.
    options: Mapping[str, Any] = field(default_factory=dict)

    def choices(self, key: str) -> tuple[Any, ...]:
        """The choices of `key`, or the two ends of its range."""
        entry = self.keys[key]
        return (entry.low, entry.high) if isinstance(entry, Range) else entry

    @cached_property
    def varying(self) -> list[str]:
        return [key for key in self.keys if len(self.choices(key)) > 1]

    @cached_property
    def _first_choices(self) -> dict[str, Any]:
        return {key: self.choices(key)[0] for key in self.keys}

    @property
    def is_finite(self) -> bool:
        ranges = (isinstance(entry, Range) for entry in self.keys.values())
        return not (self.is_open_ended or any(ranges))

    @property
    def is_open_ended(self) -> bool:
        """Whether candidates can train on and on."""
        return self.keys["increment"] != UNSET

    def complete(self, chosen: Params) -> dict[str, Any]:
        """The applicable keys, from those in `chosen` and the fixed ones."""
        varied = {key: chosen[key] for key in self.varying if key in chosen}
        return applicable(self._first_choices | varied)

    def active(self, chosen: Params) -> dict[str, Any]:
        """The part of `chosen` that has an effect."""
        params = self.complete(chosen)
        return {key: chosen[key] for key in self.varying if key in chosen and key in params}

    def why_not(self, chosen: Params, workers: int = 1) -> str | None:
        """Why `chosen` cannot be trained by `workers` processes, if it cannot."""
        params = self.complete(chosen)
        architecture = architecture_of(params)
        pair = (architecture.head, architecture.backbone)
        if self.pairs and "backbone" in params and pair not in self.pairs:
            return "the pair is not listed under `pairs`"
        batch_size = params.get("batch_size", workers)
        if batch_size < workers:
            return f"a batch of {batch_size} cannot be shared by {workers} workers"
        return why_not(architecture, batch_size // workers)

    def shapes(self) -> Iterator[dict[str, Any]]:
        """A choice for each combination of `SHAPE_KEYS`: at the largest batch, and pretrained."""
        most = {key: max(self.choices(key)) for key in ("batch_size", "pretrained")}
        for values in itertools.product(*map(self.choices, SHAPE_KEYS)):
            yield dict(zip(SHAPE_KEYS, values, strict=True), **most)

    def grid(self) -> list[dict[str, Any]]:
        """Every distinct choice."""
        size = 1
        for key, entry in self.keys.items():
            if isinstance(entry, Range):
                raise UserError(f"--sampler grid needs lists, but `{key}` is a range.")
            size *= len(entry)
        if size > MAX_GRID:
            raise UserError(f"The grid has {size:,} points; the limit is {MAX_GRID:,}.")
        points = (
            self.active(dict(zip(self.keys, values, strict=True)))
            for values in itertools.product(*map(self.choices, self.keys))
        )
        return list({tuple(point.items()): point for point in points}.values())

    def as_written(self) -> dict[str, Any]:
        """The space in the form of a space file."""
        written: dict[str, Any] = {}
        for key, entry in self.keys.items():
            if isinstance(entry, Range):
                written[key] = asdict(entry)
            elif entry != UNSET:
                written[key] = list(entry) if len(entry) > 1 else entry[0]
        if self.pairs:
            written["pairs"] = [f"{head}/{backbone}" for head, backbone in sorted(self.pairs)]
        return written


@dataclass(frozen=True)
class Union(Space):
    """Named families of candidates, each a space of its own.

    `keys` has `FAMILY`, and all the values of each key that varies within some family. So what a
    sampler learns about a scale in one family carries over to the others.
    """

    families: Mapping[str, Space] = field(default_factory=dict)

    @classmethod
    def of(cls, families: Mapping[str, Space], options: Mapping[str, Any]) -> "Union":
        varying: dict[str, list[Entry]] = {}
        for family in families.values():
            for key in family.varying:
                varying.setdefault(key, []).append(family.keys[key])
        keys = {FAMILY: tuple(families), **{key: _joined(key, varying[key]) for key in varying}}
        return cls(keys, options=options, families=families)

    @property
    def is_open_ended(self) -> bool:
        return any(family.is_open_ended for family in self.families.values())

    def complete(self, chosen: Params) -> dict[str, Any]:
        return self._family(chosen).complete(chosen)

    def active(self, chosen: Params) -> dict[str, Any]:
        name = {FAMILY: chosen[FAMILY]} if len(self.families) > 1 else {}
        return name | self._family(chosen).active(chosen)

    def why_not(self, chosen: Params, workers: int = 1) -> str | None:
        family = self._family(chosen)
        for key, value in family.active(chosen).items():
            if value not in family.keys[key]:
                return f"its family has no {key} of {value}"
        return family.why_not(chosen, workers)

    def shapes(self) -> Iterator[dict[str, Any]]:
        return ({FAMILY: name, **s} for name, own in self.families.items() for s in own.shapes())

    def grid(self) -> list[dict[str, Any]]:
        return [{FAMILY: name, **p} for name, own in self.families.items() for p in own.grid()]

    def as_written(self) -> dict[str, Any]:
        written = {name: family.as_written() for name, family in self.families.items()}
        first, *others = written.values()
        shared = {
            key: value
            for key, value in first.items()
            if key not in ("head", "backbone", "pairs") and all(o.get(key) == value for o in others)
        }
        own = {
            name: {key: value for key, value in keys.items() if key not in shared}
            for name, keys in written.items()
        }
        return shared | {"families": own}

    def _family(self, chosen: Params) -> Space:
        return self.families[chosen.get(FAMILY, self.choices(FAMILY)[0])]


def _joined(key: str, entries: list[Entry]) -> Entry:
    ranges = [entry for entry in entries if isinstance(entry, Range)]
    lists = [entry for entry in entries if not isinstance(entry, Range)]
    if not ranges:
        return tuple(dict.fromkeys(itertools.chain(*lists)))
    if lists:
        raise UserError(f"`{key}` is a range in one family and a list in another. Use one form.")
    return Range(
        min(each.low for each in ranges),
        max(each.high for each in ranges),
        all(each.log for each in ranges),
    )
