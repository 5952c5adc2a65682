"""Scoring predictions against the truth: per image, then averaged."""

import math
from collections.abc import Callable, Iterable, Mapping
from statistics import fmean

import numpy as np

from spaces.catalog.metrics import BUILT_IN, COSTS, METRICS, STANDARD, Metric
from spaces.errors import UserError
from spaces.names import check_custom_name
from trainables.metrics.definitions import DEFINITIONS, ON_EMPTY_TRUTH
from trainables.metrics.prepared import PreparedMask

Scores = dict[str, float | None]

# Besides metrics and costs, these name objectives or columns of a run's tables.
_RESERVED = ("pareto", "loss", "swept_iou", "trial_id", "image", "split")


class Truth(PreparedMask):
    """A true mask, prepared once for every prediction that is scored against it.

    With `rewards_empty`, two empty masks score 1, as in a run that began in format 1.
    """

    def __init__(
        self,
        foreground: np.ndarray,
        ignored: np.ndarray | None = None,
        thin_width: int = 5,
        rewards_empty: bool = False,
    ) -> None:
        super().__init__(foreground, thin_width)
        self.rewards_empty = rewards_empty
        self._ignored_bits = None if ignored is None else np.packbits(ignored)
        self._clear_ignored(self)

    @property
    def ignored(self) -> np.ndarray | None:
        return None if self._ignored_bits is None else self.unpack(self._ignored_bits)

    def counterpart(self, prediction: np.ndarray) -> PreparedMask:
        """`prediction` as it is compared with this truth."""
        if prediction.shape != self.shape:
            raise ValueError(f"The prediction is {prediction.shape}, the truth {self.shape}.")
        prepared = PreparedMask(prediction, self.thin_width)
        self._clear_ignored(prepared)
        return prepared

    def _clear_ignored(self, prepared: PreparedMask) -> None:
        if self._ignored_bits is not None:
            prepared.bits &= ~self._ignored_bits


def score(truth: Truth, prediction: np.ndarray, names: Iterable[str] = STANDARD) -> Scores:
    """The named metrics for one boolean mask. Ignored pixels are background in both masks."""
    predicted = truth.counterpart(prediction)
    definitions = DEFINITIONS if truth.area or truth.rewards_empty else DEFINITIONS | ON_EMPTY_TRUTH
    return {name: definitions[name](truth, predicted) for name in names}


def mean_scores(rows: Iterable[Mapping[str, float | None]]) -> Scores:
    """Each metric's mean over the images for which it is defined."""
    defined: dict[str, list[float]] = {}
    for row in rows:
        for name, value in row.items():
            defined.setdefault(name, []).extend(() if value is None else (value,))
    return {name: fmean(values) if values else None for name, values in defined.items()}


def add_metric(
    name: str,
    function: Callable[[np.ndarray, np.ndarray], float | None],
    higher_is_better: bool = True,
) -> None:
    check_custom_name("metric", name, (*BUILT_IN, *COSTS, *_RESERVED))

    def definition(truth: PreparedMask, prediction: PreparedMask) -> float | None:
        value = function(truth.foreground, prediction.foreground)
        if value is not None and not math.isfinite(value):
            raise UserError(
                f"The metric '{name}' returned {value}. Return a finite number, or None for an "
                "image on which it is not defined."
            )
        return None if value is None else float(value)

    DEFINITIONS[name] = definition
    METRICS[name] = Metric(higher_is_better)
