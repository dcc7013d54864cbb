"""Quick stand-ins, in NumPy alone, for tasks whose simulators are slow."""

from typing import Any

import gymnasium as gym
import numpy as np

Step = tuple[np.ndarray, float, bool, bool, dict[str, Any]]


class Balance(gym.Env[np.ndarray, np.ndarray]):
    """A pole on a cart, pushed by a continuous force. A good policy soon barely moves.

    Observations are the cart's position, the pole's angle, and their rates.
    """

    observation_space = gym.spaces.Box(-np.inf, np.inf, (4,))
    action_space = gym.spaces.Box(-1, 1, (1,))
    STEPS, DT = 500, 0.02

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._state, self._steps = self.np_random.uniform(-0.05, 0.05, 4), 0
        return self._state.astype(np.float32), {}

    def step(self, action: np.ndarray) -> Step:
        _, angle, _, spin = self._state
        push = 15 * float(np.clip(action[0], -1, 1))
        turn = 1.5 * (9.8 * np.sin(angle) - push * np.cos(angle))
        self._state[2:] += self.DT * np.array([push + 0.05 * spin**2 * np.sin(angle), turn])
        self._state[:2] += self.DT * self._state[2:]
        self._steps += 1
        fallen = bool(abs(self._state[0]) > 1 or abs(self._state[1]) > 0.2)
        over = self._steps == self.STEPS
        info = {"is_success": over and not fallen}
        return self._state.astype(np.float32), 1.0, fallen, over, info


class Carry(gym.Env[np.ndarray, np.ndarray]):
    """A hand must close on a block, lift it from a table, and hold it at a goal.

    Observations are the positions of hand, block and goal, and how far the fingers are open.
    Actions move the hand and the fingers. Closed fingers push the block away.
    """

    observation_space = gym.spaces.Box(-np.inf, np.inf, (10,))
    action_space = gym.spaces.Box(-1, 1, (4,))
    STEPS, SPEED, REACH, TOLERANCE = 50, 0.03, 0.025, 0.04

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._hand = np.array([0, 0, 0.15])
        self._block = self.np_random.uniform([-0.15, -0.15, 0], [0.15, 0.15, 0])
        self._goal = self.np_random.uniform([-0.15, -0.15, 0.05], [0.15, 0.15, 0.3])
        self._opening, self._held, self._steps = 1.0, False, 0
        return self._observe(), {}

    def step(self, action: np.ndarray) -> Step:
        action = np.clip(action, -1, 1)
        moved = np.clip(self._hand + self.SPEED * action[:3], [-0.3, -0.3, 0], [0.3, 0.3, 0.4])
        shift, self._hand = moved - self._hand, moved
        was_open = self._opening > 0.5
        self._opening = float(np.clip(self._opening + 0.3 * action[3], 0, 1))
        touching = np.linalg.norm(self._hand - self._block) < self.REACH
        if self._opening > 0.5:
            self._held, self._block[2] = False, max(0, self._block[2] - 2 * self.SPEED)
        elif self._held:
            self._block += shift
        elif touching and was_open:
            self._held = True
        elif touching:
            self._block[:2] += shift[:2]
        self._steps += 1
        there = bool(np.linalg.norm(self._block - self._goal) < self.TOLERANCE)
        over = self._steps == self.STEPS
        return self._observe(), float(there), False, over, {"is_success": there}

    def _observe(self) -> np.ndarray:
        parts = [self._hand, self._block, self._goal, [self._opening]]
        return np.concatenate(parts, dtype=np.float32)
