"""Action values, for either kind of action."""

import numpy as np
import torch
from torch import Tensor

from rairl_ray.networks.distributions import Actions
from rairl_ray.networks.mlp import Mlp
from rairl_ray.spaces import Spaces


def action_value_sizes(spaces: Spaces, hidden: tuple[int, ...]) -> tuple[int, ...]:
    if spaces.discrete:
        return (spaces.observation_size, *hidden, spaces.action_size)
    return (spaces.observation_size + spaces.action_size, *hidden, 1)


class TwinCritics:
    """Two critics per member, stacked so that one product serves both."""

    def __init__(
        self, spaces: Spaces, hidden: tuple[int, ...], layer_norm: bool, dtype: torch.dtype
    ) -> None:
        self.mlp = Mlp(action_value_sizes(spaces, hidden), layer_norm, dtype)

    def initial_weights(self, rng: np.random.Generator) -> Tensor:
        return torch.cat([self.mlp.initial_weights(rng) for _ in range(2)])

    def __call__(self, weights: Tensor, observations: Tensor, actions: Actions) -> Tensor:
        """[twin, member, row, K]."""
        inputs = actions.inputs(observations).unsqueeze(1).expand(-1, 2, -1, -1)
        return self._values(weights, inputs).transpose(0, 1)

    def pessimistic(self, weights: Tensor, observations: Tensor, actions: Actions) -> Tensor:
        first, second = self(weights, observations, actions)
        return torch.where(first < second, first, second)

    def alternating(self, weights: Tensor, observations: Tensor, actions: Actions) -> Tensor:
        """The twins take alternate rows: an estimate of their mean, for half of the work."""
        inputs, rows = actions.inputs(observations), observations.shape[1]
        pairs = torch.cat([inputs, inputs[:, : rows % 2]], 1).unflatten(1, (-1, 2))
        # Stacked, since a product would copy a transposed view far more slowly.
        values = self._values(weights, torch.stack(pairs.unbind(2), 1))
        return values.transpose(1, 2).flatten(1, 2)[:, :rows]

    def _values(self, weights: Tensor, inputs: Tensor) -> Tensor:
        """From [member, twin, row, feature] to [member, twin, row, K]."""
        values = self.mlp(weights.reshape(-1, self.mlp.num_weights), inputs.flatten(0, 1))
        return values.unflatten(0, (-1, 2))
