"""The network of a policy, for either kind of action."""

import math

import numpy as np
import torch
from torch import Tensor

from rairl_ray.networks.distributions import (
    STD_RANGE,
    Categorical,
    Distribution,
    Gaussian,
)
from rairl_ray.networks.mlp import Mlp
from rairl_ray.spaces import Spaces


class Actor:
    def __init__(
        self,
        spaces: Spaces,
        hidden: tuple[int, ...],
        dtype: torch.dtype = torch.float32,
        std_range: tuple[float, float] = STD_RANGE,
    ) -> None:
        self.spaces = spaces
        self.log_std_range = (math.log(std_range[0]), math.log(std_range[1]))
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
        bias[..., self.spaces.action_size :] = float(np.clip(math.log(std), *self.log_std_range))

    def __call__(self, weights: Tensor, observations: Tensor, sparse: Tensor) -> Distribution:
        return self.distribution(self.mlp(weights, observations), sparse)

    def distribution(self, outputs: Tensor, sparse: Tensor) -> Distribution:
        if self.spaces.discrete:
            return Categorical.from_outputs(outputs, sparse)
        return Gaussian.from_outputs(outputs, self.log_std_range)
