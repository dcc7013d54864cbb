"""Sparse, non-negative weights that rank pairs, and how stable their choice is.

A row of `gaps` has, for each term, the worse side's cost less the better side's. The weights w
minimise mean log(1 + exp(−gaps · w)) + Σ penalty · w.
"""

import numpy as np

_ITERATIONS, _RIDGE = 150, 0.003
_RESAMPLES = 32
# A term is used if it makes up this much of a fit's margin.
_USED_SHARE = 0.03


def fit_weights(gaps: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    even = np.full((len(gaps), 1), 1 / len(gaps))
    return _solve(gaps, even, penalties[:, None])[:, 0]


def support(
    gaps: np.ndarray, penalties: np.ndarray, episodes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The share of resamples that use each term (Meinshausen and Bühlmann's stability selection).

    Each also perturbs the penalties, so that terms which can stand in for each other take turns.
    """
    perturbed = penalties[:, None] * np.exp(rng.uniform(-0.5, 0.5, (len(penalties), _RESAMPLES)))
    margins = _solve(gaps, resampled(episodes, rng), perturbed) * gaps.mean(0)[:, None]
    return (margins > _USED_SHARE * margins.sum(0)).mean(1)


def resampled(episodes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Weights [pair, resample], drawn by `episodes` [pair, 2], since their windows are alike."""
    counts = rng.exponential(size=(episodes.max() + 1, _RESAMPLES))[episodes].prod(1)
    return counts / counts.sum(0)


def loss(margins: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, -margins).mean(0)


def _solve(gaps: np.ndarray, counts: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Accelerated projected gradients, for all columns of `counts` and `penalties` at once."""
    gaps, counts, penalties = (array.astype(np.float32) for array in (gaps, counts, penalties))
    curvature = np.linalg.eigvalsh((gaps.T * counts.mean(1)) @ gaps)[-1] / 3 + _RIDGE
    weights = ahead = np.zeros_like(penalties)
    for step in range(_ITERATIONS):
        wrong = (1 - np.tanh(gaps @ ahead / 2)) / 2
        gradient = penalties + _RIDGE * ahead - gaps.T @ (counts * wrong)
        weights, before = np.maximum(ahead - gradient / curvature, 0), weights
        ahead = weights + step / (step + 3) * (weights - before)
    return weights.astype(np.float64)
