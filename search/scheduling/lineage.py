"""Open-ended training: whose weights a trial starts from, and how many steps it adds.

Each trial is one increment, and never changes once it has ended. So a new candidate, a child of a
trained one and more steps for a leader are all the same thing: a trial, with more or less of a head
start. The sampler weighs them by what they would reach, and by the time of their own steps alone.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

from search.scheduling.trials import Origin, Trial, TrialStore
from spaces.candidate import Architecture
from spaces.catalog.backbones import backbone_row
from spaces.catalog.compatibility import head_of
from spaces.keys import Params, architecture_of

# The share of a parent's steps that counts for a child: for each doubling or halving of the scale
# and of the width, and for each level more or less. Too little starts from scratch needlessly; too
# much makes children look worse than they are.
OTHER_SIZE, WIDER, NARROWER, DEEPER, SHALLOWER = 0.5, 0.35, 0.3, 0.75, 0.55
SETTLING = 0.15  # A child trains for at least this share of its head start.
GROWTH = 1.6  # A candidate trains on to this many times its steps. Less validates more often.
SETBACK = 0.03  # A model this much worse than a shorter training of its kind is no parent.
# Not the resolution: whole photos make a trial slow, and one size shows what they are worth.
SURVEYED = ("head", "backbone", "decoder_width", "depth", "scale")


@dataclass(frozen=True)
class Plan:
    origin: Origin
    steps: int

    @property
    def total_steps(self) -> int:
        return self.origin.inherited_steps + self.steps


class Lineage:
    """As of the last `refresh`. `sign` is -1 if the first objective is minimised, and else 1."""

    def __init__(self, store: TrialStore, sign: int) -> None:
        self._store, self._changes, self._sign = store, store.watch(), sign
        self._ended: dict[tuple, list[Trial]] = defaultdict(list)  # By kind, longest first.
        self._reached: dict[frozenset, int] = {}  # By candidate: the most steps, so far.
        self._seen: set[tuple[str, object]] = set()
        self._own_steps: dict[tuple[frozenset, int], int] = {}  # By candidate and total steps.
        self._planned_steps: dict[tuple[frozenset, int], int] = {}  # The same, for mere plans.
        self._parents: list[tuple[tuple, Trial]] = []
        self._best_parent = lru_cache(None)(self._find_parent)

    def refresh(self) -> None:
        for _, trial in self._changes():
            self._seen.update((key, trial.params.get(key)) for key in SURVEYED)
            if trial.origin is None:
                continue
            kind, identity = _kind(trial.params), _identity(trial.params)
            planned = trial.origin.inherited_steps + trial.params["steps"]
            self._own_steps[identity, planned] = trial.params["steps"]
            if trial.has_model:
                self._reached[identity] = max(self._reached.get(identity, 0), total_steps(trial))
                self._ended[kind] = sorted([*self._ended[kind], trial], key=total_steps)[::-1]
        usable = ((kind, self._usable(trials)) for kind, trials in self._ended.items())
        self._parents = [(kind, trial) for kind, trial in usable if trial]
        self._best_parent.cache_clear()
        self._planned_steps.clear()

    def plan(self, params: Params) -> Plan:
        """For a candidate with an `increment`."""
        identity, (parent, share) = _identity(params), self._best_parent(_kind(params))
        origin = Origin(parent.trial_id, round(share * total_steps(parent))) if parent else Origin()
        lacking = GROWTH * self._reached.get(identity, 0) - origin.inherited_steps
        steps = max(SETTLING * origin.inherited_steps, lacking)
        plan = Plan(origin, max(params["increment"], int(float(f"{steps:.2g}"))))
        self._planned_steps[identity, plan.total_steps] = plan.steps
        return plan

    def own_steps(self, params: Params, total: int) -> int:
        """Of the trial or plan that reaches `total`."""
        key = _identity(params), total
        return self._own_steps[key] if key in self._own_steps else self._planned_steps[key]

    def novelty(self, params: Params) -> int:
        """How many of its architecture's choices no trial has had yet."""
        return sum((key, params.get(key)) not in self._seen for key in SURVEYED)

    def _usable(self, trials: list[Trial]) -> Trial | None:
        """The longest trained that is not overfitted or badly tuned, and still has weights."""
        scores = [self._sign * (trial.steering_values or [0])[0] for trial in trials]
        least = max(scores) - SETBACK * abs(max(scores))
        good = (trial for trial, score in zip(trials, scores, strict=True) if score >= least)
        return next(filter(self._store.has_weights, good), None)

    def _find_parent(self, kind: tuple) -> tuple[Trial | None, float]:
        shares = [
            (trial, share)
            for theirs, trial in self._parents
            if theirs[1] == kind[1] and (share := transfer(theirs[0], kind[0]))
        ]
        return max(shares, key=lambda own: own[1] * total_steps(own[0]), default=(None, 0))


def total_steps(trial: Trial) -> int:
    return (trial.origin or Origin()).inherited_steps + (trial.progress.steps or 0)


@lru_cache(2**16)
def transfer(parent: Architecture, child: Architecture) -> float:
    """The share of `parent`'s training that `child` gains; 0 if the weights do not fit."""
    if (parent.head, parent.backbone, not parent.scale) != (
        child.head,
        child.backbone,
        not child.scale,
    ):
        return 0
    sizes, widths = child.size / parent.size, child.decoder_width / parent.decoder_width
    if sizes != 1 and not (child.scale or backbone_row(child.backbone).any_size):
        return 0  # A transformer's weights can depend on its resolution.
    share = OTHER_SIZE ** abs(math.log2(sizes))
    if child.head != "twig":
        return share if (widths, child.depth) == (1, parent.depth) else 0
    levels = len(head_of(child).reads) - len(head_of(parent).reads)
    share *= (WIDER if widths > 1 else NARROWER) ** abs(math.log2(widths))
    return share * (DEEPER if levels > 0 else SHALLOWER) ** abs(levels)


def _kind(params: Params) -> tuple[Architecture, bool]:
    """Weights that began as pretrained ones never go to a candidate that says it has none."""
    return architecture_of(params), bool(params.get("pretrained"))


def _identity(params: Params) -> frozenset:
    return frozenset(item for item in params.items() if item[0] != "steps")
