"""A Gaussian process for the expected score of a setting, where each training is a noisy sample.

With a few dozen noisy scores, a search does best if it takes every key to matter and learns only
the share of noise. To explain a study, `effects` also weighs priors in which keys matter less.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_solve
from scipy.special import logit, logsumexp
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Kernel, WhiteKernel
from threadpoolctl import ThreadpoolController

from evosearch.core.arrays import Doubles

_KEY_VARIANCE = 1.8  # of the keys' separate effects, which add up
_JOINT_VARIANCE = 0.5  # of what they do together
_JOINT_LENGTH = 5 / 6  # as a share of the keys' own
_CHOICE_DISTANCE = 0.5
_HALF_BUDGET_CORRELATION = 0.8
_NOISE_SHARES = np.array([0.002, 0.03, 0.1, 0.2, 0.4, 0.6, 0.8, 0.95, 0.995])
_USUAL_NOISE = 0.2
_FENCE = 2.0


_thread_pools = cache(ThreadpoolController)


@contextmanager
def on_one_thread() -> Iterator[None]:
    """On such small matrices more threads only spin, and they would change the last bits."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


@dataclass(frozen=True)
class Evidence:
    points: Doubles  # (trainings, keys), in the cube
    shares: Doubles  # (trainings,), of the full budget
    scores: Doubles  # (trainings,), higher is better
    is_choice: NDArray[np.bool_]  # (keys,)


@dataclass(frozen=True)
class Prior:
    relevance: tuple[float, ...] = ()
    """A factor on the variance that each key causes. By default, all are 1."""
    length: float = 0.3
    """How far a key must move for its effect to change."""
    doubt: float = 0.7
    """The deviation of the log-odds of noise, around those of its usual share."""


class ScoreModel:
    def __init__(self, evidence: Evidence, prior: Prior | None = None) -> None:
        prior = prior or Prior()
        self._inputs = np.column_stack(
            [evidence.points, np.log2(evidence.shares / evidence.shares.max())]
        )
        self._scores = _on_one_budget(evidence.scores, evidence.shares)
        fenced = _fenced(self._scores)
        self._mean, self._scale = float(fenced.mean()), float(fenced.std()) or 1.0
        self._targets = (fenced - self._mean) / self._scale

        signals = (1 - _NOISE_SHARES) / 0.7
        relevance = prior.relevance or (1.0,) * len(evidence.is_choice)
        self._shape = _Covariance(evidence.is_choice, relevance, prior.length)
        # One decomposition gives the likelihood of every share of noise.
        values, vectors = np.linalg.eigh(self._shape(self._inputs))
        variances = np.outer(signals, np.maximum(values, 0)) + _NOISE_SHARES[:, None]
        misfits = ((self._targets @ vectors) ** 2 / variances + np.log(variances)).sum(axis=1)
        misfits += ((logit(_NOISE_SHARES) - logit(_USUAL_NOISE)) / prior.doubt) ** 2
        best = misfits.argmin()
        self.noise_share, self._signal = float(_NOISE_SHARES[best]), float(signals[best])
        self.log_likelihood = float(logsumexp(-misfits / 2))
        """Up to a constant, for comparing priors."""

    @cached_property
    def _process(self) -> Any:
        kernel = ConstantKernel(self._signal) * self._shape + WhiteKernel(self.noise_share)
        return GaussianProcessRegressor(kernel, optimizer=None).fit(self._inputs, self._targets)

    def expect(self, points: Doubles) -> None:
        """Takes trainings that are under way to score as predicted, so that others go elsewhere."""
        inputs = _on_full_budget(points)
        targets = np.concatenate([self._targets, self._process.predict(inputs)])
        self._process.fit(np.vstack([self._inputs, inputs]), targets)

    def predict(self, points: Doubles) -> tuple[Doubles, Doubles]:
        """The expected score on the largest budget that was tried, and how uncertain that is."""
        mean, deviation = self._process.predict(_on_full_budget(points), return_std=True)
        doubt = np.sqrt(np.maximum(deviation**2 - self.noise_share, 0))
        return self._mean + self._scale * mean, self._scale * doubt

    def predict_jointly(self, points: Doubles) -> tuple[Doubles, Doubles]:
        """The expected scores, and their covariance."""
        mean, covariance = self._process.predict(_on_full_budget(points), return_cov=True)
        covariance -= self.noise_share * np.eye(len(points))
        return self._mean + self._scale * mean, self._scale**2 * covariance

    def left_out(self) -> tuple[Doubles, Doubles]:
        """What the other trainings predict for each one, and its score less that."""
        precision = cho_solve((self._process.L_, True), np.eye(len(self._targets)))
        targets = self._targets - self._process.alpha_ / np.diag(precision)
        predicted = self._mean + self._scale * targets
        return predicted, self._scores - predicted


class _Covariance(Kernel):  # type: ignore[misc]
    """Over a point in the cube, followed by the log of its share of the budget."""

    def __init__(
        self, is_choice: NDArray[np.bool_], relevance: tuple[float, ...], length: float
    ) -> None:
        self.is_choice, self.relevance, self.length = is_choice, relevance, length

    def __call__(self, X: Doubles, Y: Doubles | None = None, eval_gradient: bool = False) -> Any:
        Y = X if Y is None else Y
        keys = len(self.is_choice)
        separate, squared = np.zeros((2, len(X), len(Y)))
        for axis, (is_choice, relevance) in enumerate(
            zip(self.is_choice, self.relevance, strict=True)
        ):
            gaps = np.subtract.outer(X[:, axis], Y[:, axis])
            squares = (_CHOICE_DISTANCE * (gaps != 0) if is_choice else gaps) ** 2
            separate += relevance * np.exp(squares / (-2 * self.length**2))
            squared += min(relevance, 1) * squares
        distance = np.sqrt(5 * squared / keys) / (_JOINT_LENGTH * self.length)
        matern = (1 + distance + distance**2 / 3) * np.exp(-distance)
        likeness = _HALF_BUDGET_CORRELATION ** np.abs(np.subtract.outer(X[:, -1], Y[:, -1]))
        levels = 1 + np.outer(X[:, -1], Y[:, -1])  # the mean, and what a smaller budget takes off
        return likeness * (_KEY_VARIANCE * separate / keys + _JOINT_VARIANCE * matern) + levels

    def diag(self, X: Doubles) -> Doubles:
        return _KEY_VARIANCE * fmean(self.relevance) + _JOINT_VARIANCE + 1 + X[:, -1] ** 2

    def is_stationary(self) -> bool:
        return False


def _on_full_budget(points: Doubles) -> Doubles:
    return np.column_stack([points, np.zeros(len(points))])


def _on_one_budget(scores: Doubles, shares: Doubles) -> Doubles:
    """Shorter trainings score less, which would otherwise pass for the scores' spread."""
    level = scores[shares == shares.max()].mean()
    groups = np.unique(shares, return_inverse=True)[1]
    means = np.bincount(groups, scores) / np.bincount(groups)
    return np.asarray(scores + level - means[groups])


def _fenced(scores: Doubles) -> Doubles:
    """Stuck seeds count in full, since users are promised the mean. Only a rare score far below all
    the others is raised, as it would flatten the differences among them."""
    low, middle, high = np.quantile(scores, [0.1, 0.5, 0.9])
    return np.maximum(scores, middle - _FENCE * (high - low)) if high > low else scores
