"""The acquisition function: expected hypervolume improvement per second of training.

That is EHVI (Emmerich et al., 2006), divided by a modelled time as in Snoek et al. (2012) and
weighted by the chance of not failing as in Gelbart et al. (2014).
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from optuna.distributions import FloatDistribution
from scipy.special import ndtr

from search.pareto.forecast import forecast
from search.pareto.fronts import reference_point
from search.pareto.hypervolume import BoxDecomposition, Tail, known_excess
from search.sampler.encoding import LOG_COST, LOG_STEPS, PRIOR_MEAN, Encoding, Params
from search.sampler.gp import FixedKernelProcess, GaussianProcess
from search.sampler.history import Record
from search.sampler.prior import PriorMean

# The prior mean, in standard deviations of the scores. Larger values help the first trials where
# they hold, and take more trials to unlearn where they do not.
COST_SLOPE = 0.3  # A costlier model is somewhat better.
STEPS_SLOPE = 0.5  # So is one that has trained for longer: this much for e times the steps.
# People set a range around the values that they expect to work. That holds less of a weight, which
# trades one objective for another, than of a rate, which is searched on a log scale.
EDGE_PENALTY, LOG_EDGE_PENALTY = 0.05, 0.15
# Training time grows as a power of the work, which is fitted by ridge regression around this
# guess. The guess weighs as much as two trials whose work differs fourfold.
TIME_SLOPE, TIME_SLOPE_WEIGHT = 0.7, 1.0
MOST_EXPLORATION = 2.0  # Widens the posterior. More finds distant optima, and refines less.


class Acquisition:
    """Models fitted to `records`. `pool` is a sample of the space, which sets the scales.

    `cost_sign` is -1 or 1 if the cost is a minimised or maximised objective, and else 0. `ranges`
    are the continuous keys, and `noise` is that of each objective, the cost among them.
    """

    def __init__(
        self,
        records: Sequence[Record],
        front: Sequence[Record],
        pool: Sequence[Params],
        pool_costs: np.ndarray,
        *,
        objectives: int,
        cost_sign: int,
        describe: Callable[[Params], Params],
        prior_mean: PriorMean | None,
        passes: Callable[[Params], float] | None,
        ranges: Mapping[str, FloatDistribution],
        exploration: float,
        noise: np.ndarray | float = 0,
    ) -> None:
        self._passes, self._cost_sign = passes, cost_sign
        self._describe, self._prior_mean, self._ranges = describe, prior_mean, ranges
        # Where trials are judged early, a bad guess costs only its first rung.
        halves = any(stage > 0 for record in records for stage in record.curve.readings)
        self._exploration = MOST_EXPLORATION if halves else exploration
        costs = np.array([record.curve.log_cost for record in records])
        seen, priors = self._rows([record.params for record in records], costs)
        sample, sample_priors = self._rows(pool, pool_costs)
        self._encoding = Encoding(seen + sample, seen)
        x, sample_x = self._encoding(seen), self._encoding(sample)
        self._fit_failures(records, x)
        self._fit_seconds(records, x, self._work([record.params for record in records], costs))

        outlook = forecast([record.curve for record in records], objectives)
        running = np.array([record.running for record in records], dtype=bool)
        self._models, believed, ends, others = [], [], [], []
        for column, y in enumerate(outlook.evidence.T):
            known, guess = ~np.isnan(y), self._mean_function(x, priors, column)
            scores = outlook.mean[:, column][~np.isnan(outlook.mean[:, column])]
            noise_variance = outlook.error[known, column] / _spread(
                scores, outlook.variance[:, column]
            )
            model = GaussianProcess(
                self._encoding, x[known], y[known], guess[known], noise_variance
            )
            mean, sd = model.predict(x, guess)
            mean[known], sd[known] = model.leave_one_out(guess[known])
            others.append(model.moments(mean[running], sd[running]))
            model.kriging_believer(x[~known])  # Running or failed: neither needs exploring again.
            self._models.append(model)
            believed.append(model.warp.inverse(model.predict(x[running], guess[running])[0]))
            # The search avoids bad models, so the worst seen is not the worst there is.
            mean, sd = model.predict(sample_x, self._mean_function(sample_x, sample_priors, column))
            likely = model.warp.inverse(np.quantile(mean - sd, [0.05, 1]))
            if len(scores) > 2 and np.ptp(scores) == 0:
                likely[0] -= 100 * np.ptp(likely)  # So far all tie: it should decide little.
            ends.append(np.sort(np.append(scores, likely))[[0, -1]])
        # What the other trials say of each running one: (trials, mean or variance, objectives).
        self.beliefs = np.transpose(others)
        finals = np.reshape([record.curve.final for record in front], (-1, objectives))
        points, extremes = np.vstack([finals, np.transpose(believed)]), np.transpose(ends)
        if cost_sign:
            held = np.append([record.curve.log_cost for record in front], costs[running])
            points = np.column_stack([points, cost_sign * held])
            all_costs = np.sort(cost_sign * np.append(costs, pool_costs))
            extremes = np.column_stack([extremes, all_costs[[0, -1]]])
        self._points, self._reference = points, reference_point(extremes, noise)
        self._region = BoxDecomposition(points, self._reference)

    def __call__(
        self, pool: Sequence[Params], log_costs: np.ndarray, seconds_left: float
    ) -> np.ndarray:
        """The logarithm of each configuration's acquisition value."""
        rows, priors = self._rows(pool, log_costs)
        x = self._encoding(rows)
        tails: list[Tail] = [
            partial(
                model.warp.excess,
                *model.predict(x, self._mean_function(x, priors, column), self._exploration),
            )
            for column, model in enumerate(self._models)
        ]
        if self._cost_sign:
            tails.append(known_excess(self._cost_sign * log_costs))
        gain, log_time = self._region.integrate(tails), self._work(pool, log_costs)
        if self._failures is not None:
            risk, sd = self._failures.predict(x)
            gain = gain * ndtr((0.5 - risk) / (0.5 * sd))
        if self._seconds is not None:
            log_time = self._slope * log_time + self._pace + self._seconds.predict(x)[0]
            # What cannot finish comes last, the quickest first.
            gain = np.where(np.exp(log_time) <= seconds_left, gain, 0)
        return np.log(gain + 1e-200) - log_time

    def belief(self, params: Params, log_cost: float) -> np.ndarray:
        """The mean and variance of each score, for a configuration that has not started."""
        rows, priors = self._rows([params], np.array([log_cost]))
        x = self._encoding(rows)
        moments = [
            model.moments(*model.predict(x, self._mean_function(x, priors, column)))
            for column, model in enumerate(self._models)
        ]
        return np.transpose(moments)[0]

    def add_running(self, params: Params, log_cost: float) -> None:
        """Take a trial that has started since the fit as one that will score what is expected."""
        rows, priors = self._rows([params], np.array([log_cost]))
        x, point = self._encoding(rows), []
        for column, model in enumerate(self._models):
            mean, _ = model.predict(x, self._mean_function(x, priors, column))
            point.append(model.warp.inverse(mean)[0])
            model.kriging_believer(x)
        point += [self._cost_sign * log_cost] if self._cost_sign else []
        self._points = np.vstack([self._points, point])
        self._region = BoxDecomposition(self._points, self._reference)

    def _rows(
        self, pool: Sequence[Params], log_costs: np.ndarray
    ) -> tuple[list[Params], dict[int, np.ndarray]]:
        rows = [
            {**self._describe(params), LOG_COST: log_cost}
            for params, log_cost in zip(pool, log_costs.tolist(), strict=True)
        ]
        priors = self._prior_mean(rows) if self._prior_mean else {}
        if priors:  # As a key too, so that the models can learn how far to believe it.
            for row, prior in zip(rows, np.mean(list(priors.values()), axis=0), strict=True):
                row[PRIOR_MEAN] = prior
        return list(rows), priors

    def _work(self, pool: Sequence[Params], log_costs: np.ndarray) -> np.ndarray:
        """The logarithm of each configuration's cost over all its training."""
        return log_costs + (np.log(list(map(self._passes, pool))) if self._passes else 0)

    def _mean_function(
        self, x: np.ndarray, priors: dict[int, np.ndarray], column: int
    ) -> np.ndarray:
        guess = COST_SLOPE * self._encoding.trend(x, LOG_COST)
        longer = STEPS_SLOPE * self._encoding.centred(x, LOG_STEPS)
        for key, span in self._ranges.items():
            penalty = LOG_EDGE_PENALTY if span.log else EDGE_PENALTY
            guess -= penalty * self._encoding.trend(x, key) ** 2
        if self._prior_mean is None or column not in priors:
            return guess + longer
        trust = self._prior_mean.trust
        return guess / (1 + trust) + trust * priors[column] + longer

    def _fit_failures(self, records: Sequence[Record], x: np.ndarray) -> None:
        failed = np.array([record.failed for record in records], dtype=float)
        told = [r.failed or r.curve.final is not None or bool(r.curve.readings) for r in records]
        self._failures = None
        if failed.any():
            self._failures = FixedKernelProcess(self._encoding, x[told], failed[told], noise=0.2)

    def _fit_seconds(self, records: Sequence[Record], x: np.ndarray, work: np.ndarray) -> None:
        log_time = np.log(np.array([r.seconds for r in records], dtype=float))
        timed = ~np.isnan(log_time)
        self._seconds = None
        if timed.any():
            self._slope = time_slope(work[timed], log_time[timed])
            pace = (log_time - self._slope * work)[timed]
            self._pace = pace.mean()
            self._seconds = FixedKernelProcess(
                self._encoding, x[timed], pace - self._pace, noise=0.1
            )


def time_slope(log_work: np.ndarray, log_time: np.ndarray) -> float:
    centred = log_work - log_work.mean()
    fitted = centred @ log_time + TIME_SLOPE_WEIGHT * TIME_SLOPE
    return float(np.clip(fitted / (centred @ centred + TIME_SLOPE_WEIGHT), 0, 1))


def exploration_for(configurations: float) -> float:
    """From 1 for a hundred configurations to the most for a million.

    Expected gain looks one trial ahead, and misses what that trial teaches about all the others.
    """
    return float(np.interp(np.log10(configurations), [2, 6], [1, MOST_EXPLORATION]))


def _spread(scores: np.ndarray, variances: np.ndarray) -> float:
    """The variance of final scores between trials, which a diverged one does not inflate."""
    between = np.ptp(np.quantile(scores, [0.16, 0.84])) / 2 if len(scores) else 0
    return between**2 + variances.sum() / max(len(scores), 1) or 1.0
