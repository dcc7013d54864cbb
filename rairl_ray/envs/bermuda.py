"""Bermuda World: a walk towards one of three targets, with a known expert."""

from typing import Any

import gymnasium as gym
import numpy as np

TARGETS = np.array([[-5.0, 10.0], [0.0, 10.0], [5.0, 10.0]])
LOW, HIGH = np.array([-5.0, 0.0]), np.array([5.0, 10.0])
FINISH_LINE = 9.5
_ANGLES = np.arange(8) * np.pi / 4
MOVES = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], -1)


class BermudaWorld(gym.Env[np.ndarray, int]):
    """Action a is a unit step at a × 45° from east. There is no reward."""

    observation_names = ("x", "y")

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(LOW.astype(np.float32), HIGH.astype(np.float32))
        self.action_space: Any = gym.spaces.Discrete(len(MOVES))
        self._position = np.zeros(2)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._position = np.zeros(2)
        return self._position.astype(np.float32), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self._position = np.minimum(np.maximum(self._position + MOVES[action], LOW), HIGH)
        finished = bool(self._position[1] >= FINISH_LINE)
        return self._position.astype(np.float32), 0.0, finished, False, {}

    def expert_probabilities(self, observations: np.ndarray) -> np.ndarray:
        """Each target gives a weight of 1 / (distance⁴ + 1e-4) to the move that points at it."""
        offsets = TARGETS - observations[..., None, :]
        aimed = np.eye(len(MOVES))[(offsets @ MOVES.T).argmax(-1)]
        weights = (aimed / (np.square(offsets).sum(-1, keepdims=True) ** 2 + 1e-4)).sum(-2)
        return weights / weights.sum(-1, keepdims=True)


def nearest_target(observations: np.ndarray) -> np.ndarray:
    return np.square(TARGETS - observations[..., None, :]).sum(-1).argmin(-1)
