"""Each metric for one image. `None` means not defined."""

from collections.abc import Callable

import numpy as np

from spaces.catalog.metrics import SHARES
from trainables.metrics.components import count_preserved
from trainables.metrics.prepared import PreparedMask, count


def precision(truth: PreparedMask, prediction: PreparedMask) -> float:
    return _share(prediction.bits, truth.bits) if prediction.area else float(not truth.area)


def recall(truth: PreparedMask, prediction: PreparedMask) -> float | None:
    return _share(truth.bits, prediction.bits) if truth.area else None


def ts_iou(truth: PreparedMask, prediction: PreparedMask) -> float | None:
    """Branch paper, Eq. 6."""
    return _iou(truth.thin, prediction.thin) if truth.thin.any() else None


def cpr(truth: PreparedMask, prediction: PreparedMask) -> float | None:
    """Branch paper, Eq. 7."""
    if not truth.area:
        return None
    return count_preserved(truth.components, prediction.components) / len(truth.components)


def boundary_f1(truth: PreparedMask, prediction: PreparedMask) -> float:
    if not (truth.contour.any() or prediction.contour.any()):
        return 1.0
    return _harmonic_mean(
        _share(prediction.contour, truth.near_contour),
        _share(truth.contour, prediction.near_contour),
    )


def cl_dice(truth: PreparedMask, prediction: PreparedMask) -> float:
    """Shit et al., CVPR 2021."""
    if not (truth.area or prediction.area):
        return 1.0
    return _harmonic_mean(
        _share(prediction.skeleton, truth.bits), _share(truth.skeleton, prediction.bits)
    )


def component_error(truth: PreparedMask, prediction: PreparedMask) -> float:
    return float(abs(len(truth.components) - len(prediction.components)))


def component_count_ratio(truth: PreparedMask, prediction: PreparedMask) -> float:
    fewer, more = sorted([len(truth.components), len(prediction.components)])
    return fewer / more if more else 1.0


def length_error(truth: PreparedMask, prediction: PreparedMask) -> float | None:
    """With no true length, a false alarm is as wrong as missing everything is otherwise."""
    if not truth.length:
        return 1.0 if prediction.length else None
    return abs(prediction.length - truth.length) / truth.length


def _iou(a: np.ndarray, b: np.ndarray) -> float:
    union = count(a | b)
    return count(a & b) / union if union else 1.0


def _dice(a: np.ndarray, b: np.ndarray) -> float:
    both = count(a) + count(b)
    return 2 * count(a & b) / both if both else 1.0


def _share(part: np.ndarray, inside: np.ndarray) -> float:
    return count(part & inside) / max(count(part), 1)


def _harmonic_mean(a: float, b: float) -> float:
    return 2 * a * b / (a + b) if a + b else 0.0


DEFINITIONS: dict[str, Callable[[PreparedMask, PreparedMask], float | None]] = {
    "iou": lambda y, p: _iou(y.bits, p.bits),
    "dice": lambda y, p: _dice(y.bits, p.bits),
    "precision": precision,
    "recall": recall,
    "ts_iou": ts_iou,
    "cpr": cpr,
    "boundary_f1": boundary_f1,
    "skeleton_similarity": lambda y, p: _dice(y.skeleton, p.skeleton),
    "cl_dice": cl_dice,
    "component_error": component_error,
    "length_error": length_error,
    "opened_iou": lambda y, p: _iou(y.opened, p.opened),
    "component_count_ratio": component_count_ratio,
    "boundary_iou": lambda y, p: _iou(y.inner_contour, p.inner_contour),
    "skeleton_iou": lambda y, p: _iou(y.skeleton, p.skeleton),
}


def _false_alarm(truth: PreparedMask, prediction: PreparedMask) -> float | None:
    return 0.0 if prediction.area else None


# What replaces a definition where the truth is empty. The ratio 0 / 0 is left out of the mean:
# as 1, it would put a model that finds nothing at the top wherever most masks are empty.
ON_EMPTY_TRUTH = {
    **dict.fromkeys(SHARES - {"recall", "cpr"}, _false_alarm),
    "ts_iou": lambda y, p: 0.0 if p.thin.any() else None,
}
