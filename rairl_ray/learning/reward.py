"""A learned reward as a function of raw transitions."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rairl_ray.envs.spaces import Spaces
from rairl_ray.learning.discriminator import row_rewards, with_termination
from rairl_ray.learning.hyperparameters import Hyperparameters
from rairl_ray.learning.reward_models import REWARD_MODELS
from rairl_ray.learning.standardizer import Standardizer
from rairl_ray.learning.transitions import Transitions
from rairl_ray.settings import Settings

# As near to the edge of the action box as float32 keeps atanh finite.
_EDGE = 1 - 1e-6


class Reward:
    """One run's reward. It takes and gives NumPy values in the environment's own units."""

    def __init__(
        self,
        spaces: Spaces,
        settings: Settings,
        standardizer: Standardizer,
        weights: Tensor,
        absorbing_reward: float,
    ) -> None:
        self.spaces, self.settings, self.standardizer = spaces, settings, standardizer
        self.weights, self.absorbing_reward = weights, absorbing_reward
        self.model = REWARD_MODELS[str(settings.reward_model)](spaces, settings, torch.float32)
        self._hp = Hyperparameters.of([settings], torch.device("cpu"))

    def __call__(self, obs: Any, action: Any, next_obs: Any, terminated: Any) -> Any:
        """The reward of one transition, or the rewards of a batch.

        `terminated` adds the value of the absorbing state; a time limit must not set it.
        """
        observations, successors = self.spaces.flatten(obs), self.spaces.flatten(next_obs)
        ended = np.broadcast_to(terminated, observations.shape[:-1])[..., None].astype(np.float32)
        rewards = self.of_codes(observations, successors, self.spaces.encode(action, _EDGE), ended)
        return rewards[..., 0][()]

    def of_codes(
        self,
        observations: np.ndarray,
        next_observations: np.ndarray,
        codes: np.ndarray,
        terminated: np.ndarray,
    ) -> np.ndarray:
        """For flat arrays [..., width]."""
        states = map(self.standardizer, (observations, next_observations))
        columns = (*states, codes, np.zeros_like(terminated), terminated)
        batch = Transitions._make(torch.tensor(c).reshape(1, -1, c.shape[-1]) for c in columns)
        rewards = row_rewards(self.model, self.model.split(self.weights), batch, self._hp)
        absorbing = torch.tensor(self.absorbing_reward)
        rewards = with_termination(rewards, batch.terminated, absorbing, self._hp.gamma)
        return rewards.numpy().reshape(terminated.shape)
