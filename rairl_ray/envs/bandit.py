"""A four-armed bandit with a known expert."""

from typing import Any

import gymnasium as gym
import numpy as np

EXPERTS = {"dense": (0.1, 0.2, 0.3, 0.4), "sparse": (0.0, 0.0, 1 / 3, 2 / 3)}


class Bandit(gym.Env[np.ndarray, int]):
    """One state, one step, and no reward: the task is to match the expert."""

    def __init__(self, expert: str = "dense") -> None:
        self._expert = np.array(EXPERTS[expert])
        self.observation_space = gym.spaces.Box(-1, 1, (1,), np.float32)
        self.action_space: Any = gym.spaces.Discrete(len(self._expert))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        return np.zeros(1, np.float32), 0.0, True, False, {}

    def expert_probabilities(self, observations: np.ndarray) -> np.ndarray:
        return np.tile(self._expert, (*observations.shape[:-1], 1))
