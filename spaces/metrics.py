"""The names of the metrics, and what a search needs to know about each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Metric:
    """`cheap` metrics are fast enough to score while a trial trains; the others wait."""

    description: str
    higher_is_better: bool = True
    cheap: bool = False


_STANDARD = {
    "iou": Metric("Intersection over union", cheap=True),
    "dice": Metric("Dice coefficient", cheap=True),
    "precision": Metric("Share of the prediction that is true", cheap=True),
    "recall": Metric("Share of the truth that is predicted", cheap=True),
    "ts_iou": Metric("IoU of the thin parts", cheap=True),
    "cpr": Metric("Share of the true components matched with IoU above one half", cheap=True),
    "boundary_f1": Metric("F1 of the contours, matched within 2 pixels"),
    "skeleton_similarity": Metric("Dice of the skeletons"),
    "cl_dice": Metric("Harmonic mean of each skeleton's share inside the other mask"),
    "component_error": Metric(
        "Difference between the counts of components", higher_is_better=False, cheap=True
    ),
}

# What the branch paper's script computes for its TS-IoU, CPR, Boundary-F1 and Skeleton
# Similarity columns, which is not what its equations say.
_PAPER_SCRIPT = {
    "opened_iou": Metric("IoU after a 3x3 opening, which removes the thin parts"),
    "component_count_ratio": Metric("Smaller over larger count of components"),
    "boundary_iou": Metric("IoU of the inner contours, with no tolerance"),
    "skeleton_iou": Metric("IoU of the skeletons"),
}

STANDARD = tuple(_STANDARD)
PAPER_SCRIPT = tuple(_PAPER_SCRIPT)
COSTS = ("gflops", "params", "latency_ms")

# `trainables.metrics.scoring.add_metric` adds the users' own.
METRICS: dict[str, Metric] = _STANDARD | _PAPER_SCRIPT
