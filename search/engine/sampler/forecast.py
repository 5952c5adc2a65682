"""Where unfinished learning curves will end, learned from the curves that went further."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Progress = Mapping[str, Any]

RIDGE = 3.0  # The regression's prior is worth this many curves.
UNEXPLAINED = 0.6  # Prior error of a forecast, as a share of the spread between trials.


@dataclass(frozen=True)
class Curve:
    """One trial's scores, signed so that higher is better, NaN where unknown.

    `readings` maps a stage, the rounded logarithm of planned over trained epochs, to the smooth
    signal followed by the objectives.
    """

    log_cost: float
    readings: Mapping[int, np.ndarray]
    final: np.ndarray | None

    @classmethod
    def of(
        cls,
        progress: Progress | None,
        signs: np.ndarray,
        log_cost: float,
        final: Sequence[float | None] | None,
    ) -> "Curve":
        """`signs` has one entry for each leading objective that is to be modelled."""

        def signed(values: Sequence[float | None]) -> np.ndarray:
            return signs * np.array(values[: len(signs)], dtype=float)

        readings = {}
        for rung in progress["rungs"] if progress else ():
            assert progress is not None
            stage = math.ceil(1.5 * math.log2(max(progress["epochs"], 1) / max(rung["epoch"], 1)))
            reading = np.append(np.array(rung["swept_iou"], dtype=float), signed(rung["values"]))
            readings[stage] = np.where(np.isfinite(reading), reading, np.nan)
        return cls(log_cost, readings, None if final is None else signed(final))


def forecast(curves: Sequence[Curve], objectives: int) -> tuple[np.ndarray, np.ndarray]:
    """Mean and standard deviation of each curve's final scores; NaN where nothing is known.

    Stages are taken from the last to the first. At each, the curves that went on teach those
    that did not, with their final scores or else their own forecasts.
    """
    mean = np.full((len(curves), objectives), np.nan)
    variance = np.zeros_like(mean)
    for row, curve in enumerate(curves):
        if curve.final is not None:
            mean[row] = curve.final
    rise = np.zeros(objectives)
    for stage in sorted({stage for curve in curves for stage in curve.readings}):
        rows = np.array([row for row, curve in enumerate(curves) if stage in curve.readings])
        readings = np.array([curves[row].readings[stage] for row in rows])
        signal = _standard(readings[:, 0])
        cost = _standard(np.array([curves[row].log_cost for row in rows]))
        for column in range(objectives):
            early, later = readings[:, column + 1], mean[rows, column]
            taught = ~np.isnan(later)
            if np.isnan(early).all() and not taught.any():
                continue
            guess, spread = _first_guess(early, signal, later[taught])
            x = np.column_stack([_standard(early), signal, cost])
            if taught.any():
                rise[column] = (later - guess)[taught].mean()
                x -= x[taught].mean(axis=0)
            guess += rise[column]
            known, error = x[taught], (later - guess)[taught]
            inverse = np.linalg.inv(known.T @ known + RIDGE * np.eye(3))
            slopes = inverse @ known.T @ error
            squares = RIDGE * (UNEXPLAINED * spread) ** 2 + error @ (error - known @ slopes)
            count = max(len(known), 1)
            noise = squares / (RIDGE + count - 1)
            inherited = variance[rows[taught], column].sum() / count
            leverage = 1 + 1 / count + (x @ inverse * x).sum(axis=1)
            mean[rows[~taught], column] = (guess + x @ slopes)[~taught]
            variance[rows[~taught], column] = (noise * leverage + inherited)[~taught]
    return mean, np.sqrt(variance)


def _first_guess(
    early: np.ndarray, signal: np.ndarray, later: np.ndarray
) -> tuple[np.ndarray, float]:
    """Each trial keeps its place, by its own score and the smooth signal in equal parts."""
    seen = early[~np.isnan(early)]
    centre, own = (seen.mean(), seen.std()) if len(seen) else (0.0, 0.0)
    spread = max(own, later.std() if len(later) else 0.0) or 0.1 * abs(centre) or 0.01
    place = _standard(early)
    if len(seen) and place @ signal >= 0:  # Not so for a size or a latency.
        place = (place + signal) / 2
    return centre + (own or spread) * place, spread


def _standard(values: np.ndarray) -> np.ndarray:
    seen = values[~np.isnan(values)]
    if len(seen) < 2 or np.ptp(seen) == 0:
        return np.zeros(len(values))
    return np.nan_to_num((values - seen.mean()) / seen.std())
