"""Acting on raw observations."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from rairl_ray.errors import InputError
from rairl_ray.networks.actor import Actor
from rairl_ray.networks.distributions import STD_RANGE, Categorical, Distribution
from rairl_ray.networks.standardizer import Standardizer
from rairl_ray.spaces import Spaces

# Arrays, since NumPy would convert a Python number at every call.
_ZERO = np.array(0, np.float32)


@dataclass(frozen=True)
class PackPolicy:
    """The policies of a pack, on the CPU."""

    spaces: Spaces
    hidden: tuple[int, ...]
    standardizer: Standardizer
    weights: Tensor
    sparse: Tensor
    std_range: tuple[float, float] = STD_RANGE
    # Between a sampler's noise at one step and at the next.
    noise_correlation: float = 0.0

    kind: ClassVar[str] = "mlp"
    version: ClassVar[int] = 1

    @cached_property
    def actor(self) -> Actor:
        return Actor(self.spaces, self.hidden, std_range=self.std_range)

    @cached_property
    def _log_std_bounds(self) -> tuple[np.ndarray, ...]:
        return tuple(np.array(bound, np.float32) for bound in self.actor.log_std_range)

    @cached_property
    def _layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(w.numpy(), b.numpy()) for w, b in self.actor.mlp.layers(self.weights)]

    def distribution(self, observations: np.ndarray) -> Distribution:
        """For flat observations [member, row, feature]."""
        return self.actor.distribution(torch.from_numpy(self._outputs(observations)), self.sparse)

    def sampled_codes(self, observations: np.ndarray, noise: np.ndarray) -> np.ndarray:
        if self.spaces.discrete:
            return self.distribution(observations).sample(torch.from_numpy(noise)).numpy()
        outputs, size = self._outputs(observations), self.spaces.action_size
        lowest, highest = self._log_std_bounds
        log_std = np.minimum(np.maximum(outputs[..., size:], lowest), highest)
        return outputs[..., :size] + np.exp(log_std) * noise

    def typical_codes(self, observations: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """What to evaluate with: a Gaussian's mean, or a sample of discrete actions."""
        if self.spaces.discrete:
            return self.sampled_codes(observations, noise)
        return self._outputs(observations)[..., : self.spaces.action_size]

    def member(self, index: int) -> "PackPolicy":
        own = slice(index, index + 1)
        return replace(self, weights=self.weights[own].clone(), sparse=self.sparse[own])

    def to_stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """One member's description and arrays."""
        info = {"hidden": self.hidden, "sparse": bool(self.sparse), "std_range": self.std_range}
        arrays = self.actor.mlp.to_arrays("policy", self.weights)
        return info, arrays | self.standardizer.to_arrays()

    @classmethod
    def from_stored(
        cls, spaces: Spaces, info: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
    ) -> "PackPolicy":
        hidden, sparse = tuple(info["hidden"]), torch.tensor(info["sparse"]).reshape(1, 1, 1)
        weights = Actor(spaces, hidden).mlp.from_arrays("policy", arrays)
        standardizer, (lowest, highest) = Standardizer.from_arrays(arrays), info["std_range"]
        return cls(spaces, hidden, standardizer, weights, sparse, (lowest, highest))

    def _outputs(self, observations: np.ndarray) -> np.ndarray:
        """In NumPy: on a few rows a call costs more than its arithmetic, and torch's far more."""
        # A lone row is three times as quick without broadcasting.
        values = self.standardizer(observations.squeeze()).reshape(observations.shape)
        *hidden, (last_matrix, last_bias) = self._layers
        for matrix, bias in hidden:
            values = np.maximum(values @ matrix + bias, _ZERO)
        return values @ last_matrix + last_bias


class Policy:
    """One trained policy. It takes and gives NumPy values in the environment's own units."""

    def __init__(self, pack: PackPolicy, seed: int | None = None) -> None:
        self.pack = pack
        self._rng = np.random.default_rng(seed)

    def act(self, obs: Any, explore: bool = False) -> Any:
        """The action for one observation, or the actions for a batch.

        A continuous action is the policy's mean unless `explore` is set; a discrete one is sampled.
        """
        return self.act_on_flat(self.pack.spaces.as_flat(obs), explore)

    def probabilities(self, obs: Any) -> np.ndarray:
        """Of each discrete action, for one observation or a batch."""
        flat = self.pack.spaces.as_flat(obs)
        distribution = self.pack.distribution(flat.reshape(1, -1, flat.shape[-1]))
        if not isinstance(distribution, Categorical):
            raise InputError("Only a policy with discrete actions has probabilities.")
        return distribution.probs.numpy().reshape(*flat.shape[:-1], -1)

    def act_on_flat(self, flat: np.ndarray, explore: bool = False) -> Any:
        spaces = self.pack.spaces
        rows = flat.reshape(1, -1, spaces.observation_size)
        noise = self._rng.standard_normal((*rows.shape[:2], spaces.action_size), np.float32)
        codes = (self.pack.sampled_codes if explore else self.pack.typical_codes)(rows, noise)
        return spaces.decode(codes.reshape(*flat.shape[:-1], spaces.action_size))
