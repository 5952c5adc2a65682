"""A Gaussian process over encoded configurations: additive effects plus Matérn interactions.

Equation numbers are those of Rasmussen and Williams, "Gaussian Processes for Machine Learning".
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from search.sampler.encoding import Encoding
from search.sampler.warp import LOG_PRIOR, warps_for

OFFSET = 25.0  # Prior variance of the constant: all but flat.
# Prior variances, in units of the scores' variance. More interaction generalises less from few
# trials; more noise believes each trial less.
INTERACTIONS, NOISE = 0.4, 0.03
# Of the hyperparameters' logarithms. Wider priors adapt sooner, and overfit few trials.
PRIOR_SD, NOISE_PRIOR_SD = 1.0, 1.5
FEWEST_VALUES = 4  # With fewer distinct scores the scale is a guess, and halving gets no belief.
FIT_POINTS, FIT_STEPS = (
    96,
    15,
)  # For the hyperparameters: their accuracy against a suggestion's time.


@dataclass(frozen=True)
class Kernel:
    additive: np.ndarray
    inverse_squared_lengthscales: np.ndarray
    interactions: float
    noise: float

    @classmethod
    def at(cls, encoding: Encoding, shifts: np.ndarray) -> "Kernel":
        """The kernel that lies `shifts` prior standard deviations from the prior's centre."""
        own = encoding.priors * np.exp(PRIOR_SD * shifts[3:].reshape(-1, 2))
        additive, inverse_squared_lengthscales = own[encoding.groups].T
        common, interactions = np.exp(PRIOR_SD * shifts[:2])
        noise = NOISE * np.exp(NOISE_PRIOR_SD * shifts[2])
        return cls(
            additive, inverse_squared_lengthscales * common, INTERACTIONS * interactions, noise
        )

    def between(self, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The covariance, its Matérn 5/2 part (4.17), and d(Matérn) / d(squared distance)."""
        squared = (a * a @ self.inverse_squared_lengthscales)[
            :, None
        ] + b * b @ self.inverse_squared_lengthscales
        r = np.sqrt(5 * np.maximum(squared - 2 * (a * self.inverse_squared_lengthscales) @ b.T, 0))
        decay = self.interactions * np.exp(-r)
        matern = decay * (1 + r + r * r / 3)
        return OFFSET + (a * self.additive) @ b.T + matern, matern, -5 / 6 * decay * (1 + r)


class GaussianProcess:
    """warp(y) / scale = guess + constant + f(x) + noise, with everything fitted to the data.

    `guess` is a prior mean in standard deviations, so it needs no knowledge of y's units.
    `noise_variance` is each row's beyond the kernel's, on that scale. Useful rows come first.
    """

    def __init__(
        self,
        encoding: Encoding,
        x: np.ndarray,
        y: np.ndarray,
        guess: np.ndarray,
        noise_variance: np.ndarray,
    ) -> None:
        warps, self._informed = warps_for(y), len(set(y.tolist())) >= FEWEST_VALUES
        z = np.stack([warp.forward(y) for warp in warps], axis=1)
        shifts = np.zeros(3 + encoding.priors.size)
        best, self._centre, self._scale = len(warps) - 1, 0.0, 0.01
        if len(y) and np.ptp(y) > 0:
            # Dividing by the Jacobian's geometric mean makes the warps' likelihoods comparable
            # (Box and Cox, 1964).
            jacobians = np.exp(np.minimum(z, 0).mean(axis=0)) / [warp.room for warp in warps]
            level = (z - z.mean(axis=0)) / jacobians / np.ptp(y)
            data = (x, level, guess - guess.mean(), noise_variance)
            if len(y) > 2:
                few = [part[:FIT_POINTS] for part in data]
                shifts = minimize(
                    lambda at: _negative_log_posterior(at, encoding, *few)[:2],
                    shifts,
                    jac=True,
                    method="L-BFGS-B",
                    bounds=[(-4, 4)] * len(shifts),
                    options={"maxfun": FIT_STEPS, "ftol": 1e-3},
                ).x
            _, _, weights, precisions = _negative_log_posterior(shifts, encoding, *data)
            best = int(weights.argmax())
            self._scale = jacobians[best] * np.ptp(y) / precisions[best]
        if len(y):
            self._centre = z[:, best].mean() - self._scale * guess.mean()
        self.warp, self._kernel = warps[best], Kernel.at(encoding, shifts)
        self._condition(x, (z[:, best] - self._centre) / self._scale - guess, noise_variance)

    def predict(
        self, x: np.ndarray, guess: np.ndarray, exploration: float = 1.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Mean and standard deviation of warp(y) (2.25, 2.26). Noise is included, since a trial
        that is lucky joins the front too.

        `exploration` widens the part of the deviation that a trial would remove.
        """
        kernel = self._kernel
        cross = kernel.between(x, self._x)[0]
        variance = x * x @ kernel.additive + kernel.interactions
        if len(self._x):
            variance += OFFSET - ((cross @ self._inverse_cholesky.T) ** 2).sum(axis=1)
        mean = self._centre + self._scale * (guess + cross @ self._weights)
        return mean, self._scale * np.sqrt(exploration**2 * np.maximum(variance, 0) + kernel.noise)

    def leave_one_out(self, guess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`predict` for each training row, from all the others (5.12)."""
        precision = (self._inverse_cholesky**2).sum(axis=0)
        mean = self._centre + self._scale * (guess + self._residual - self._weights / precision)
        return mean, self._scale * np.sqrt(np.maximum(1 / precision - self._noise_variance, 0))

    def moments(self, mean: np.ndarray, sd: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Roughly, the mean and variance of y itself. NaN while too few rows set its scale."""
        low, middle, high = self.warp.inverse(np.array([mean - sd, mean, mean + sd]))
        return np.where(self._informed, middle, np.nan), ((high - low) / 2) ** 2

    def kriging_believer(self, x: np.ndarray) -> None:
        """Take these rows as observed at their predicted means (Ginsbourger et al., 2010)."""
        believed = self._kernel.between(x, self._x)[0] @ self._weights
        noise_variance = np.append(self._noise_variance, np.zeros(len(x)))
        self._condition(
            np.vstack([self._x, x]), np.append(self._residual, believed), noise_variance
        )

    def _condition(self, x: np.ndarray, residual: np.ndarray, noise_variance: np.ndarray) -> None:
        self._x, self._residual, self._noise_variance = x, residual, noise_variance
        covariance = self._kernel.between(x, x)[0] + np.diag(self._kernel.noise + noise_variance)
        self._inverse_cholesky = _inverse_cholesky(covariance)
        self._weights = self._inverse_cholesky.T @ (self._inverse_cholesky @ residual)


def _inverse_cholesky(covariance: np.ndarray) -> np.ndarray:
    if not len(covariance):
        return covariance
    return lapack.dtrtri(np.linalg.cholesky(covariance), lower=True)[0]


def _negative_log_posterior(
    shifts: np.ndarray,
    encoding: Encoding,
    x: np.ndarray,
    z: np.ndarray,
    guess: np.ndarray,
    noise_variance: np.ndarray,
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """The negative log posterior, its gradient, and each warp's weight and best 1 / scale.

    The marginal likelihood (5.8) is maximised over the scale in closed form, and summed over the
    warps. Its gradient is (5.9), taken through the covariance to each hyperparameter.
    """
    kernel = Kernel.at(encoding, shifts)
    covariance, matern, derivative = kernel.between(x, x)
    root = _inverse_cholesky(covariance + np.diag(kernel.noise + noise_variance))
    white, white_guess, free = root @ z, root @ guess, len(x) - 1
    square, overlap = (white * white).sum(axis=0) + 1e-12, white_guess @ white
    precisions = (overlap + np.sqrt(overlap**2 + 4 * square * free)) / (2 * square)
    misfit = white * precisions - white_guess[:, None]
    fits = LOG_PRIOR + free * np.log(precisions) - (misfit * misfit).sum(axis=0) / 2
    weights = np.exp(fits - fits.max())
    loss = shifts @ shifts / 2 - fits.max() - np.log(weights.sum()) - np.log(root.diagonal()).sum()
    weights /= weights.sum()

    solved = root.T @ misfit
    d_covariance = (root.T @ root - (solved * weights) @ solved.T) / 2
    d_distance = d_covariance * derivative
    additive = kernel.additive * (x * (d_covariance @ x)).sum(axis=0)
    inverse_squared_lengthscales = (
        2
        * kernel.inverse_squared_lengthscales
        * (d_distance.sum(axis=1) @ (x * x) - (x * (d_distance @ x)).sum(axis=0))
    )
    gradient = np.empty_like(shifts)
    gradient[:2] = inverse_squared_lengthscales.sum(), (d_covariance * matern).sum()
    gradient[3::2] = np.bincount(encoding.groups, additive)
    gradient[4::2] = np.bincount(encoding.groups, inverse_squared_lengthscales)
    gradient[2] = kernel.noise * d_covariance.trace() * NOISE_PRIOR_SD / PRIOR_SD
    return loss, PRIOR_SD * gradient + shifts, weights, precisions


class FixedKernelProcess:
    """A Gaussian process with the prior's kernel, for side quantities whose units are known."""

    def __init__(self, encoding: Encoding, x: np.ndarray, y: np.ndarray, noise: float) -> None:
        self._kernel, self._x = Kernel.at(encoding, np.zeros(3 + encoding.priors.size)), x
        self._inverse_cholesky = _inverse_cholesky(
            self._kernel.between(x, x)[0] + noise * np.eye(len(x))
        )
        self._weights = self._inverse_cholesky.T @ (self._inverse_cholesky @ y)

    def predict(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cross = self._kernel.between(x, self._x)[0]
        prior = OFFSET + x * x @ self._kernel.additive + self._kernel.interactions
        variance = prior - ((cross @ self._inverse_cholesky.T) ** 2).sum(axis=1)
        return cross @ self._weights, np.sqrt(np.maximum(variance, 1e-6))
