"""How much a state is like the demonstrated ones, everywhere and without a network to exploit."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from rairl_ray.networks.standardizer import Standardizer

_MAX_LANDMARKS, _MAX_ROWS = 512, 2048
# With this many neighbours, states that the expert only passes through count as far.
_NEIGHBOR_SHARE = 0.1
_RIDGE = 0.2
_REFERENCE_QUANTILE = 0.75
# Each tensor's name in a stored file.
_STORED = {
    "landmarks": "resemblance.landmarks",
    "typical_distance": "resemblance.typical_distance",
    "axis": "resemblance.axis",
    "reference": "resemblance.full_marks",
}


@dataclass(frozen=True, eq=False)
class Resemblance:
    """Two costs of a state, which are 0 at the expert's better states.

    The excess distance is to the nearest landmarks. Alone it would favour standing still, which
    lies in the middle of a gait. The shortfall is along the axis that best tells the expert from
    weaker behaviour, in units of the gap between the two.
    """

    standardizer: Standardizer
    landmarks: Tensor
    typical_distance: Tensor
    axis: Tensor
    reference: Tensor
    neighbor_share: float = _NEIGHBOR_SHARE

    @classmethod
    def fit(
        cls, demonstrated: np.ndarray, weaker: np.ndarray, own: np.ndarray, rng: np.random.Generator
    ) -> "Resemblance":
        """The landmarks are the policy's `own` states, so that no demonstrated one is shared."""
        sides = [_some(states, _MAX_ROWS, rng) for states in (demonstrated, weaker, own)]
        standardizer = Standardizer.fit(sides[0])
        good, bad, visited = (torch.from_numpy(standardizer(side)).double() for side in sides)
        axis = _discriminant(good, bad)
        projected = good @ axis
        # Where weaker behaviour visits the same states, the axis is noise, and must count little.
        gap = projected.median() - (bad @ axis).mean()
        axis = axis / torch.maximum(gap, 2 * projected.std(correction=0)).clamp(min=1e-6)
        reference = (good @ axis).quantile(_REFERENCE_QUANTILE)
        fitted = cls(standardizer, visited[:_MAX_LANDMARKS], torch.zeros(()), axis, reference)
        return replace(fitted, typical_distance=fitted._distance(visited).median())

    def costs(self, observations: np.ndarray) -> tuple[Tensor, Tensor]:
        """From flat, raw [..., row, feature] to the excess distance and shortfall [..., row, 1]."""
        states = torch.from_numpy(self.standardizer(observations)).double()
        excess = (self._distance(states) - self.typical_distance).relu()
        return excess.unsqueeze(-1), (self.reference - states @ self.axis).relu().unsqueeze(-1)

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {stored: getattr(self, name).numpy() for name, stored in _STORED.items()}
        return arrays | self.standardizer.to_arrays("resemblance")

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], neighbor_share: float) -> "Resemblance":
        tensors = {name: torch.from_numpy(arrays[stored]) for name, stored in _STORED.items()}
        standardizer = Standardizer.from_arrays(arrays, "resemblance")
        return cls(standardizer, **tensors, neighbor_share=neighbor_share)

    def _distance(self, states: Tensor) -> Tensor:
        count = math.ceil(self.neighbor_share * len(self.landmarks))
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
