"""A Gaussian process over encoded configurations: additive effects plus Matérn interactions."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from search.engine.sampler.encoding import Encoding
from search.engine.sampler.warp import LOG_PRIOR, warps_for

OFFSET = 25.0  # Prior variance of the constant: all but flat.
INTERACTIONS, NOISE = 0.4, 0.03
PRIOR_SD, NOISE_PRIOR_SD = 1.0, 1.5  # Of the hyperparameters' logarithms.
ENOUGH = 4
FIT_POINTS, FIT_STEPS = 96, 15


@dataclass(frozen=True)
class Kernel:
    additive: np.ndarray
    closeness: np.ndarray
    interactions: float
    noise: float

    @classmethod
    def at(cls, encoding: Encoding, shifts: np.ndarray) -> "Kernel":
        """The kernel that lies `shifts` prior standard deviations from the prior's centre."""
        own = encoding.priors * np.exp(PRIOR_SD * shifts[3:].reshape(-1, 2))
        additive, closeness = own[encoding.groups].T
        common, interactions = np.exp(PRIOR_SD * shifts[:2])
        noise = NOISE * np.exp(NOISE_PRIOR_SD * shifts[2])
        return cls(additive, closeness * common, INTERACTIONS * interactions, noise)

    def between(self, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The covariance, its Matérn part, and that part's slope in the squared distance."""
        squared = (a * a @ self.closeness)[:, None] + b * b @ self.closeness
        r = np.sqrt(5 * np.maximum(squared - 2 * (a * self.closeness) @ b.T, 0))
        decay = self.interactions * np.exp(-r)
        matern = decay * (1 + r + r * r / 3)
        return OFFSET + (a * self.additive) @ b.T + matern, matern, -5 / 6 * decay * (1 + r)


class Process:
    """warp(y) / scale = guess + constant + f(x) + noise, with everything fitted to the data.

    `guess` is a prior mean in standard deviations, so it needs no knowledge of y's units.
    `doubt` is the extra variance of each row, on the same scale. Rows come most useful first.
    """

    def __init__(
        self,
        encoding: Encoding,
        x: np.ndarray,
        y: np.ndarray,
        guess: np.ndarray,
        doubt: np.ndarray,
    ) -> None:
        warps, self._informed = warps_for(y), len(set(y.tolist())) >= ENOUGH
        z = np.stack([warp.forward(y) for warp in warps], axis=1)
        shifts = np.zeros(3 + encoding.priors.size)
        best, self._centre, self._scale = len(warps) - 1, 0.0, 0.01
        if len(y) and np.ptp(y) > 0:
            # Dividing by the mean slope makes the warps' likelihoods comparable (Box and Cox).
            slopes = np.exp(np.minimum(z, 0).mean(axis=0)) / [warp.room for warp in warps]
            level = (z - z.mean(axis=0)) / slopes / np.ptp(y)
            data = (x, level, guess - guess.mean(), doubt)
            if len(y) > 2:
                few = [part[:FIT_POINTS] for part in data]
                shifts = minimize(
                    lambda at: _evidence(at, encoding, *few)[:2],
                    shifts,
                    jac=True,
                    method="L-BFGS-B",
                    bounds=[(-4, 4)] * len(shifts),
                    options={"maxfun": FIT_STEPS, "ftol": 1e-3},
                ).x
            _, _, weights, precisions = _evidence(shifts, encoding, *data)
            best = int(weights.argmax())
            self._scale = slopes[best] * np.ptp(y) / precisions[best]
        if len(y):
            self._centre = z[:, best].mean() - self._scale * guess.mean()
        self.warp, self._kernel = warps[best], Kernel.at(encoding, shifts)
        self._condition(x, (z[:, best] - self._centre) / self._scale - guess, doubt)

    def predict(
        self, x: np.ndarray, guess: np.ndarray, boldness: float = 1.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Mean and standard deviation of warp(y), with the noise: a lucky run counts too.

        `boldness` widens the part of the deviation that a trial would remove.
        """
        kernel = self._kernel
        cross = kernel.between(x, self._x)[0]
        variance = x * x @ kernel.additive + kernel.interactions
        if len(self._x):
            variance += OFFSET - ((cross @ self._whiten.T) ** 2).sum(axis=1)
        mean = self._centre + self._scale * (guess + cross @ self._weights)
        return mean, self._scale * np.sqrt(boldness**2 * np.maximum(variance, 0) + kernel.noise)

    def left_out(self, guess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same for each training row, from all the others."""
        precision = (self._whiten**2).sum(axis=0)
        mean = self._centre + self._scale * (guess + self._residual - self._weights / precision)
        return mean, self._scale * np.sqrt(np.maximum(1 / precision - self._doubt, 0))

    def moments(self, mean: np.ndarray, sd: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Roughly, the mean and variance of y itself. NaN while too few rows set its scale."""
        low, middle, high = self.warp.inverse(np.array([mean - sd, mean, mean + sd]))
        return np.where(self._informed, middle, np.nan), ((high - low) / 2) ** 2

    def expect(self, x: np.ndarray) -> None:
        """Take these rows as observed at their predicted values."""
        believed = self._kernel.between(x, self._x)[0] @ self._weights
        doubt = np.append(self._doubt, np.zeros(len(x)))
        self._condition(np.vstack([self._x, x]), np.append(self._residual, believed), doubt)

    def _condition(self, x: np.ndarray, residual: np.ndarray, doubt: np.ndarray) -> None:
        self._x, self._residual, self._doubt = x, residual, doubt
        covariance = self._kernel.between(x, x)[0] + np.diag(self._kernel.noise + doubt)
        self._whiten = _inverse_root(covariance)
        self._weights = self._whiten.T @ (self._whiten @ residual)


def _inverse_root(covariance: np.ndarray) -> np.ndarray:
    if not len(covariance):
        return covariance
    return lapack.dtrtri(np.linalg.cholesky(covariance), lower=True)[0]


def _evidence(
    shifts: np.ndarray,
    encoding: Encoding,
    x: np.ndarray,
    z: np.ndarray,
    guess: np.ndarray,
    doubt: np.ndarray,
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """The negative log posterior, its gradient, and each warp's weight and best 1 / scale."""
    kernel = Kernel.at(encoding, shifts)
    covariance, matern, slope = kernel.between(x, x)
    root = _inverse_root(covariance + np.diag(kernel.noise + doubt))
    white, white_guess, free = root @ z, root @ guess, len(x) - 1
    square, overlap = (white * white).sum(axis=0) + 1e-12, white_guess @ white
    precisions = (overlap + np.sqrt(overlap**2 + 4 * square * free)) / (2 * square)
    misfit = white * precisions - white_guess[:, None]
    fits = LOG_PRIOR + free * np.log(precisions) - (misfit * misfit).sum(axis=0) / 2
    weights = np.exp(fits - fits.max())
    loss = shifts @ shifts / 2 - fits.max() - np.log(weights.sum()) - np.log(root.diagonal()).sum()
    weights /= weights.sum()

    solved = root.T @ misfit
    pull = (root.T @ root - (solved * weights) @ solved.T) / 2  # d loss / d covariance
    bend = pull * slope
    additive = kernel.additive * (x * (pull @ x)).sum(axis=0)
    closeness = 2 * kernel.closeness * (bend.sum(axis=1) @ (x * x) - (x * (bend @ x)).sum(axis=0))
    gradient = np.empty_like(shifts)
    gradient[:2] = closeness.sum(), (pull * matern).sum()
    gradient[3::2] = np.bincount(encoding.groups, additive)
    gradient[4::2] = np.bincount(encoding.groups, closeness)
    gradient[2] = kernel.noise * pull.trace() * NOISE_PRIOR_SD / PRIOR_SD
    return loss, PRIOR_SD * gradient + shifts, weights, precisions


class Smoother:
    """The same process with the prior's kernel, for side quantities whose units are known."""

    def __init__(self, encoding: Encoding, x: np.ndarray, y: np.ndarray, noise: float) -> None:
        self._kernel, self._x = Kernel.at(encoding, np.zeros(3 + encoding.priors.size)), x
        self._whiten = _inverse_root(self._kernel.between(x, x)[0] + noise * np.eye(len(x)))
        self._weights = self._whiten.T @ (self._whiten @ y)

    def predict(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cross = self._kernel.between(x, self._x)[0]
        prior = OFFSET + x * x @ self._kernel.additive + self._kernel.interactions
        variance = prior - ((cross @ self._whiten.T) ** 2).sum(axis=1)
        return cross @ self._weights, np.sqrt(np.maximum(variance, 1e-6))
