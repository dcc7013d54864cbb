"""A learned reward inside an ordinary Gymnasium environment."""

import copy
from typing import Any

import gymnasium as gym

from rairl_ray.files import PathLike
from rairl_ray.spaces import Spaces
from rairl_ray.storage.models import load_reward


class LearnedReward(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Replaces the environment's reward, which moves to `info["env_reward"]`.

    `options` are those of `load_reward`.
    """

    def __init__(self, env: gym.Env[Any, Any], path: PathLike, **options: Any) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, path=path, **options)
        gym.Wrapper.__init__(self, env)
        self.reward = load_reward(path, **options)
        self.reward.spaces.check_same(Spaces(env.observation_space, env.action_space), "reward")

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**kwargs)
        # Some environments write each observation into the same array.
        self._observation = copy.deepcopy(observation)
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, env_reward, terminated, truncated, info = self.env.step(action)
        reward = float(self.reward(self._observation, action, observation, terminated))
        self._observation = copy.deepcopy(observation)
        return observation, reward, terminated, truncated, info | {"env_reward": env_reward}
