"""The actor and the twin critics, for either kind of action."""

import numpy as np
import torch
from torch import Tensor

from rairl_ray.learning.distributions import (
    Actions,
    Categorical,
    Distribution,
    Gaussian,
    initial_log_std,
)
from rairl_ray.learning.mlp import Mlp
from rairl_ray.spaces import Spaces


class Actor:
    def __init__(
        self, spaces: Spaces, hidden: tuple[int, ...], dtype: torch.dtype = torch.float32
    ) -> None:
        self.spaces = spaces
        outputs = spaces.action_size * (1 if spaces.discrete else 2)
        sizes = (spaces.observation_size, *hidden, outputs)
        # A Gaussian's own noise is far above bfloat16's rounding.
        self.mlp = Mlp(sizes, product_dtype=dtype, exact_output=spaces.discrete)

    def initial_weights(self, rng: np.random.Generator, std: float) -> Tensor:
        weights = self.mlp.initial_weights(rng, output_scale=0.01)
        if not self.spaces.discrete:
            self.set_std(weights, std)
        return weights

    def set_std(self, weights: Tensor, std: float) -> None:
        """Give a Gaussian policy the same deviation in every state, in place."""
        matrix, bias = self.mlp.layers(weights)[-1]
        matrix[..., self.spaces.action_size :] = 0
        bias[..., self.spaces.action_size :] = initial_log_std(std)

    def __call__(self, weights: Tensor, observations: Tensor, sparse: Tensor) -> Distribution:
        return self.distribution(self.mlp(weights, observations), sparse)

    def distribution(self, outputs: Tensor, sparse: Tensor) -> Distribution:
        if self.spaces.discrete:
            return Categorical.from_outputs(outputs, sparse)
        return Gaussian.from_outputs(outputs)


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

    def in_turns(self, weights: Tensor, observations: Tensor, actions: Actions) -> Tensor:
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
