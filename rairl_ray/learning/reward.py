"""A learned reward as a function of raw transitions."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rairl_ray.learning.discriminator import row_rewards, with_termination
from rairl_ray.learning.hyperparameters import Hyperparameters
from rairl_ray.learning.reward_models import REWARD_MODELS, RewardModel
from rairl_ray.learning.standardizer import Standardizer
from rairl_ray.learning.transitions import Transitions
from rairl_ray.settings import Settings
from rairl_ray.spaces import Spaces

# As near to the edge of the action box as float32 keeps atanh finite.
_EDGE = 1 - 1e-6
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class Reward(ABC):
    """One run's reward. It takes and gives NumPy values in the environment's own units."""

    spaces: Spaces
    settings: Settings
    standardizer: Standardizer
    absorbing_reward: float

    @abstractmethod
    def of_step(self, raw: Transitions) -> Tensor:
        """Without the absorbing state's value, for [1, row, width] with raw observations."""

    def __call__(self, obs: Any, action: Any, next_obs: Any, terminated: Any) -> Any:
        """The reward of one transition, or the rewards of a batch.

        `terminated` adds the value of the absorbing state; a time limit must not set it.
        """
        observations, successors = self.spaces.flatten(obs), self.spaces.flatten(next_obs)
        ended = np.broadcast_to(terminated, observations.shape[:-1])[..., None].astype(np.float32)
        rewards = self.of_codes(observations, successors, self.encode(action), ended)
        return rewards[..., 0][()]

    def encode(self, actions: Any) -> np.ndarray:
        return self.spaces.encode(actions, _EDGE)

    def of_codes(
        self,
        observations: np.ndarray,
        next_observations: np.ndarray,
        codes: np.ndarray,
        terminated: np.ndarray,
    ) -> np.ndarray:
        """For flat arrays [..., width]."""
        columns = (observations, next_observations, codes, np.zeros_like(terminated), terminated)
        raw = Transitions._make(torch.tensor(c).reshape(1, -1, c.shape[-1]) for c in columns)
        parts = raw.chunk(1 + terminated.size // _ROWS_AT_ONCE)
        rewards = torch.cat([self.of_step(part) for part in parts], 1)
        absorbing = torch.tensor(self.absorbing_reward)
        rewards = with_termination(rewards, raw.terminated, absorbing, self.hp.gamma)
        return rewards.numpy().reshape(terminated.shape)

    @cached_property
    def hp(self) -> Hyperparameters:
        return Hyperparameters.of([self.settings], torch.device("cpu"))


@dataclass(frozen=True, eq=False)
class DiscriminatorReward(Reward):
    """What the run's own agent learns from."""

    weights: Tensor

    @cached_property
    def model(self) -> RewardModel:
        kind = REWARD_MODELS[str(self.settings.reward_model)]
        return kind(self.spaces, self.settings, torch.float32)

    def of_step(self, raw: Transitions) -> Tensor:
        states = (torch.from_numpy(self.standardizer(column.numpy())) for column in raw[:2])
        batch = Transitions._make([*states, *raw[2:]])
        return row_rewards(self.model, self.model.split(self.weights), batch, self.hp)
