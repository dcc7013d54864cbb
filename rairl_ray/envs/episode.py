"""An environment and its current episode."""

from typing import Any

import gymnasium as gym
import numpy as np

from rairl_ray.errors import InputError, describe
from rairl_ray.spaces import Spaces


class Episode:
    """Remembers its reset seed and actions, which are all it takes to restore the environment."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self.env = env
        self.spaces = Spaces(env.observation_space, env.action_space)
        self.over = True
        self.seed = 0
        self.actions: list[Any] = []
        self.total_reward = 0.0
        self.success: bool | None = None

    def start(self, seed: int) -> None:
        try:
            observation, _ = self.env.reset(seed=seed)
            self.observation = self.spaces.flatten(observation)
        except Exception as error:
            raise InputError(f"The environment failed in reset(): {describe(error)}") from error
        self.over, self.seed, self.actions, self.total_reward = False, seed, [], 0.0
        self.success = None

    def step(self, action: Any) -> tuple[float, bool]:
        """The reward, and whether the task itself ended the episode (a time limit does not)."""
        self.actions.append(action.copy())
        try:
            observation, reward, terminated, truncated, info = self.env.step(action)
            self.observation = self.spaces.flatten(observation)
            reward = float(reward)
            # By their conventions, the one is read at the last step, and the other at any.
            if "is_success" in info:
                self.success = bool(info["is_success"])
            elif "success" in info:
                self.success = self.success or bool(info["success"])
        except Exception as error:
            raise InputError(f"The environment failed in step(): {describe(error)}") from error
        self.over = terminated or truncated
        self.total_reward += reward
        return reward, terminated

    def get_state(self) -> dict[str, np.ndarray]:
        return {
            "seed": np.array([] if self.over else [self.seed], np.int64),
            "actions": np.array([] if self.over else self.actions),
        }

    def replay(self, seed: np.ndarray, actions: np.ndarray) -> None:
        self.over = True
        if len(seed):
            self.start(int(seed[0]))
        for action in actions:
            # An environment that ignores its seed can end sooner this time.
            if not self.over:
                self.step(action)
