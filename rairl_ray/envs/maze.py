"""A point mass that must go round a wall, whose gap can be moved."""

from typing import Any

import gymnasium as gym
import numpy as np

START, GOAL = np.array([0.0, -0.6]), np.array([0.0, 0.6])
GAP_WIDTH, GOAL_RADIUS = 0.6, 0.1
_SPEED, _START_SPREAD = 0.1, 0.1
SIDES = {"left": -1, "right": 1}


class Maze(gym.Env[np.ndarray, np.ndarray]):
    """In the square [−1, 1]², a wall along y = 0 leaves a `gap` at its left or right end.

    An action is a velocity. The reward is minus the distance to the goal.
    """

    observation_names = ("x", "y")

    def __init__(self, gap: str = "left") -> None:
        if gap not in SIDES:
            raise ValueError(f"'gap' must be left or right, not {gap!r}.")
        self.side = SIDES[gap]
        self.observation_space = gym.spaces.Box(-1, 1, (2,), np.float32)
        self.action_space = gym.spaces.Box(-1, 1, (2,), np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._position = START + self.np_random.uniform(-_START_SPREAD, _START_SPREAD, 2)
        return self._position.astype(np.float32), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        x, y = (self._position + _SPEED * np.clip(action, -1, 1)).clip(-1, 1)
        if (y > 0) != (self._position[1] > 0) and self.side * x < 1 - GAP_WIDTH:
            y = self._position[1]
        self._position = np.array([x, y])
        distance = float(np.hypot(*(self._position - GOAL)))
        info = {"is_success": distance < GOAL_RADIUS}
        return self._position.astype(np.float32), -distance, False, False, info

    def expert_action(self, observation: np.ndarray) -> np.ndarray:
        """Straight to the middle of the gap, and from there to the goal."""
        gap = np.array([self.side * (1 - GAP_WIDTH / 2), _SPEED])
        offset = (GOAL if observation[1] > 0 else gap) - observation
        return (offset / max(np.hypot(*offset), 2 * _SPEED)).astype(np.float32)
