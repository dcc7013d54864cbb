"""How much a state is like the demonstrated ones, in a stored `policy_formula`."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from rairl_ray.networks.standardizer import Standardizer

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
    neighbor_share: float

    def costs(self, observations: np.ndarray) -> tuple[Tensor, Tensor]:
        """From flat, raw [..., row, feature] to the excess distance and shortfall [..., row, 1]."""
        states = torch.from_numpy(self.standardizer(observations)).double()
        excess = (self._distance(states) - self.typical_distance).relu()
        return excess.unsqueeze(-1), (self.reference - states @ self.axis).relu().unsqueeze(-1)

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], neighbor_share: float) -> "Resemblance":
        tensors = {name: torch.from_numpy(arrays[stored]) for name, stored in _STORED.items()}
        standardizer = Standardizer.from_arrays(arrays, "resemblance")
        return cls(standardizer, **tensors, neighbor_share=neighbor_share)

    def _distance(self, states: Tensor) -> Tensor:
        count = math.ceil(self.neighbor_share * len(self.landmarks))
        nearest = torch.cdist(states, self.landmarks).topk(count, largest=False).values
        return nearest.mean(-1) / math.sqrt(states.shape[-1])
