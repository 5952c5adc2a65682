"""Where unfinished learning curves will end, learned from the curves that went further.

A trial's `progress` is its record so far:

    {"trained": epochs so far, "epochs": planned, "seconds": training seconds so far,
     "rungs": [{"epoch": e, "swept_iou": x, "values": [each objective, None where unknown]}, ...]}
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Progress = Mapping[str, Any]
Belief = np.ndarray  # Two rows: the mean and the variance of each final score.

RIDGE = 3.0  # The regression's prior is worth this many curves. Less learns sooner, and overfits.
# The share of its lag that a trial is expected to make up, give or take as much. More keeps slow
# starters, and prunes later.
CATCH_UP = 0.5
FURTHEST_BEHIND = 4.0  # Scores are clipped this many standard deviations below the median.
LEAST_EXPLAINED = 0.1  # A rung that explains less of the variance than this is no evidence.
UNEXPLAINED = 0.8  # Prior error of a forecast, as a share of the spread. Less prunes sooner.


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


@dataclass(frozen=True)
class Forecast:
    """Final scores, by curve and objective. NaN where nothing is known.

    `mean` and `variance` shrink towards the typical trial. `evidence` and `error` undo that: they
    are the curve as a noisy measurement, to be combined with what else is known of the trial.
    """

    mean: np.ndarray
    variance: np.ndarray
    evidence: np.ndarray
    error: np.ndarray

    def given(self, row: int, belief: Belief | None) -> tuple[np.ndarray, np.ndarray]:
        """One curve's forecast, with `belief` in place of the typical trial.

        Belief and evidence are weighted by their precisions. A belief can be sure and wrong, so
        the result is an equal mixture of that and the curve's own forecast, matched in moments.
        """
        own, own_variance = self.mean[row], self.variance[row]
        if belief is None:
            return own, own_variance
        mean, variance = belief
        weight = np.nan_to_num(variance / np.maximum(variance + self.error[row], 1e-300))
        shift = (mean + weight * np.nan_to_num(self.evidence[row] - mean) - own) / 2
        mixed = (own_variance + (1 - weight) * variance) / 2 + shift**2
        return own + np.nan_to_num(shift), np.where(np.isnan(shift), own_variance, mixed)


def forecast(curves: Sequence[Curve], objectives: int) -> Forecast:
    """Regress the final scores on each early score, the smooth signal and the cost.

    This is Bayesian linear regression with a conjugate prior (Bishop, 2006, section 3.3).
    Stages are taken from the last to the first. At each, the curves that went on teach those
    that did not, with their final scores or else their own forecasts.
    """
    mean = np.full((len(curves), objectives), np.nan)
    variance = np.zeros_like(mean)
    for row, curve in enumerate(curves):
        if curve.final is not None:
            mean[row] = curve.final
    evidence, errors, rise = mean.copy(), variance.copy(), np.zeros(objectives)
    for stage in sorted({stage for curve in curves for stage in curve.readings}):
        rows = np.array([row for row, curve in enumerate(curves) if stage in curve.readings])
        readings = np.array([curves[row].readings[stage] for row in rows])
        signal = _standardized(_floored(readings[:, 0]))
        cost = _standardized(np.array([curves[row].log_cost for row in rows]))
        for column in range(objectives):
            early, later = _floored(readings[:, column + 1]), _floored(mean[rows, column])
            finished = ~np.isnan(later)
            if np.isnan(early).all() and not finished.any():
                continue
            guess, spread = _first_guess(early, signal, later[finished])
            x = np.column_stack([_standardized(early), signal, cost])
            if finished.any():
                rise[column] = (later - guess)[finished].mean()
                x -= x[finished].mean(axis=0)
            guess += rise[column]
            known, error = x[finished], (later - guess)[finished]
            inverse = np.linalg.inv(known.T @ known + RIDGE * np.eye(3))
            coefficients = inverse @ known.T @ error
            squares = RIDGE * (UNEXPLAINED * spread) ** 2 + error @ (error - known @ coefficients)
            count = max(len(known), 1)
            noise = squares / (RIDGE + count - 1)
            inherited = variance[rows[finished], column].sum() / count
            leverage = 1 + 1 / count + (x @ inverse * x).sum(axis=1)
            guess += x @ coefficients
            # A trial that lags may only be slow to start, until finished laggards show otherwise.
            lag = np.maximum(np.median(guess) - guess, 0)
            lag *= CATCH_UP * RIDGE / (RIDGE + np.count_nonzero(lag[finished]))
            guess, predictive = guess + lag, noise * leverage + inherited + lag**2
            typical = guess.mean() + cost * (cost @ guess) / (len(cost) + RIDGE)
            explained = np.var(guess - typical) / (np.var(guess - typical) + predictive)
            explained[explained < LEAST_EXPLAINED] = np.nan
            found = (
                guess,
                predictive,
                typical + (guess - typical) / explained,
                predictive / explained,
            )
            for table, values in zip((mean, variance, evidence, errors), found, strict=True):
                table[rows[~finished], column] = values[~finished]
    # Undoing the shrinkage must not make outliers that no trial could really reach.
    low = np.fmin.reduce(mean - np.sqrt(variance), initial=np.inf)
    high = np.fmax.reduce(mean + np.sqrt(variance), initial=-np.inf)
    return Forecast(mean, variance, np.clip(evidence, low, high), errors)


def _first_guess(
    early: np.ndarray, signal: np.ndarray, later: np.ndarray
) -> tuple[np.ndarray, float]:
    """The prior mean: each trial keeps its rank, by its score and the signal in equal parts."""
    seen = early[~np.isnan(early)]
    centre, own = (seen.mean(), seen.std()) if len(seen) else (0.0, 0.0)
    spread = max(own, later.std() if len(later) else 0.0) or 0.1 * abs(centre) or 0.01
    place = _standardized(early)
    if len(seen) and place @ signal >= 0:  # Not so for a size or a latency.
        place = (place + signal) / 2
    return centre + (own or spread) * place, spread


def _floored(values: np.ndarray) -> np.ndarray:
    """Winsorised from below, so that a trial that diverged does not set the scale."""
    seen = values[~np.isnan(values)]
    if len(seen) < 3:
        return values
    middle, high = np.quantile(seen, [0.5, 0.84])
    return np.maximum(values, middle - FURTHEST_BEHIND * (high - middle))


def _standardized(values: np.ndarray) -> np.ndarray:
    seen = values[~np.isnan(values)]
    if len(seen) < 2 or np.ptp(seen) == 0:
        return np.zeros(len(values))
    return np.nan_to_num((values - seen.mean()) / seen.std())
