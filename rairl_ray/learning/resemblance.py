"""How much a state is like the demonstrated ones, everywhere and without a network to exploit."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from rairl_ray.learning.standardizer import Standardizer

_MAX_LANDMARKS, _MAX_ROWS = 512, 2048
# With this many neighbours, states that the expert only passes through count as far.
_NEIGHBOR_SHARE = 0.1
_RIDGE = 0.2
_DISTANCE_WEIGHT, _SHORTFALL_WEIGHT = 0.8, 0.7
_FULL_MARKS_QUANTILE = 0.75


@dataclass(frozen=True, eq=False)
class Resemblance:
    """exp(−0.8 · excess distance − 0.7 · shortfall), which is 1 at the expert's better states.

    The distance is to the nearest landmarks. Alone it would favour standing still, which lies in
    the middle of a gait. The shortfall is along the axis that best tells the expert from weaker
    behaviour, in units of the gap between the two.
    """

    standardizer: Standardizer
    landmarks: Tensor
    typical_distance: Tensor
    axis: Tensor
    full_marks: Tensor

    @classmethod
    def fit(
        cls, demonstrated: np.ndarray, weaker: np.ndarray, rng: np.random.Generator
    ) -> "Resemblance":
        demonstrated, weaker = (_some(states, _MAX_ROWS, rng) for states in (demonstrated, weaker))
        standardizer = Standardizer.fit(demonstrated)
        good, bad = (torch.from_numpy(standardizer(s)).double() for s in (demonstrated, weaker))
        axis = _discriminant(good, bad)
        marks = good @ axis
        # Where weaker behaviour visits the same states, the axis is noise, and must count little.
        gap = torch.maximum(marks.median() - (bad @ axis).mean(), 2 * marks.std(correction=0))
        axis = axis / gap.clamp(min=1e-6)
        full_marks = (good @ axis).quantile(_FULL_MARKS_QUANTILE)
        fitted = cls(standardizer, good[:_MAX_LANDMARKS], torch.zeros(()), axis, full_marks)
        return replace(fitted, typical_distance=fitted._distance(good).median())

    def __call__(self, observations: np.ndarray) -> Tensor:
        """From flat, raw [..., row, feature] to [..., row, 1]."""
        states = torch.from_numpy(self.standardizer(observations)).double()
        excess = (self._distance(states) - self.typical_distance).relu()
        shortfall = (self.full_marks - states @ self.axis).relu()
        cost = _DISTANCE_WEIGHT * excess + _SHORTFALL_WEIGHT * shortfall
        return torch.exp(-cost).float().unsqueeze(-1)

    def _distance(self, states: Tensor) -> Tensor:
        count = math.ceil(_NEIGHBOR_SHARE * len(self.landmarks))
        nearest = torch.cdist(states, self.landmarks).topk(count, largest=False).values
        return nearest.mean(-1) / math.sqrt(states.shape[-1])


def _some(rows: np.ndarray, limit: int, rng: np.random.Generator) -> np.ndarray:
    return rows[rng.choice(len(rows), min(limit, len(rows)), replace=False)]


def _discriminant(good: Tensor, bad: Tensor) -> Tensor:
    """Fisher's, (Σ_good + Σ_bad + ridge)⁻¹ (μ_good − μ_bad), without a [feature, feature] array."""
    spread = torch.cat([(side - side.mean(0)) / math.sqrt(len(side)) for side in (good, bad)])
    _, scales, basis = torch.linalg.svd(spread, full_matrices=False)
    difference = good.mean(0) - bad.mean(0)
    damped = scales.square() / (scales.square() + _RIDGE)
    return (difference - (damped * (basis @ difference)) @ basis) / _RIDGE
