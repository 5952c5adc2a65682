"""How much of the differences between models is the luck of the validation images."""

import numpy as np

# An objective tells models apart if their scores deviate by this many times its noise. Among fewer
# than seven it takes more, so that pure noise passes once in a thousand times at most.
LEAST_SIGNAL = 2.0
ONE_IN_A_THOUSAND = 3.09  # Standard deviations of a normal distribution.
MOST_MODELS = 64  # The latest are enough to measure the noise on.
RESOLUTION = (
    0.005  # The least noise of a score that runs from 0 to 1: smaller gains interest no one.
)


def noise_of(scores: np.ndarray, is_share: bool) -> float:
    """The standard error of a model's mean, from the (models, images) scores; NaN is undefined.

    An image that is hard for every model changes no comparison, so this is the residual of a
    two-way analysis of variance.
    """
    scores = scores[np.ix_(np.isfinite(scores).any(axis=1), np.isfinite(scores).any(axis=0))]
    error, count = 0.0, np.isfinite(scores).sum()
    if (freedom := count - sum(scores.shape) + 1) > 0 and count:
        residuals = scores - np.nanmean(scores, axis=1, keepdims=True)
        residuals -= np.nanmean(residuals, axis=0)
        error = float(np.sqrt(np.nansum(residuals**2) / freedom / (count / len(scores))))
    return max(error, RESOLUTION if is_share else 0)


def is_informative(points: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """For each objective, whether the rows of `points` differ in it by more than its noise."""
    finite = [column[np.isfinite(column)] for column in points.T]
    deviations = [column.std(ddof=1) if len(column) > 1 else 0 for column in finite]
    # The quantile of chi-squared over its degrees of freedom, by Wilson and Hilferty (1931).
    variance = 2 / 9 / np.maximum([len(column) - 1 for column in finite], 1)
    by_chance = (1 - variance + ONE_IN_A_THOUSAND * np.sqrt(variance)) ** 1.5
    return np.array(deviations) > np.maximum(LEAST_SIGNAL, by_chance) * noise
