"""The names of the metrics, and what a search needs to know about each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Metric:
    """`cheap` metrics are fast enough to score while a trial trains; the others wait."""

    higher_is_better: bool = True
    cheap: bool = False


_STANDARD = {
    "iou": Metric(cheap=True),
    "dice": Metric(cheap=True),
    "precision": Metric(cheap=True),
    "recall": Metric(cheap=True),
    "ts_iou": Metric(cheap=True),
    "cpr": Metric(cheap=True),
    "boundary_f1": Metric(),
    "skeleton_similarity": Metric(),
    "cl_dice": Metric(),
    "component_error": Metric(higher_is_better=False, cheap=True),
}
STANDARD = tuple(_STANDARD)

# What the branch paper's script computes for its TS-IoU, CPR, Boundary-F1 and Skeleton
# Similarity columns, which is not what its equations say.
PAPER_SCRIPT = ("opened_iou", "component_count_ratio", "boundary_iou", "skeleton_iou")

SHARES = frozenset(STANDARD + PAPER_SCRIPT) - {"component_error"}  # These run from 0 to 1.

# Scored only where they are asked for, as they are slow on large masks.
_MEASURED = {"length_error": Metric(higher_is_better=False)}

COSTS = ("gflops", "params", "latency_ms")

# `trainables.metrics.scoring.add_metric` adds the users' own.
METRICS: dict[str, Metric] = _STANDARD | dict.fromkeys(PAPER_SCRIPT, Metric()) | _MEASURED
BUILT_IN = tuple(METRICS)
