"""A random finite MDP with a known expert, where a reward's optimum can be solved for exactly."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch

from rairl_ray.tabular.mdp import FiniteMdp


class RandomMdp(gym.Env[int, int]):
    """The reward is the expert's probability of the action. `mdp` holds the dynamics."""

    def __init__(self, states: int = 6, actions: int = 3, layout: int = 0) -> None:
        self.observation_space = gym.spaces.Discrete(states)
        self.action_space = gym.spaces.Discrete(actions)
        self.mdp = FiniteMdp.random(states, actions, seed=layout)
        logits = np.random.default_rng(layout).standard_normal((states, actions))
        self.expert = torch.from_numpy(logits).softmax(-1).numpy()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = self._draw(self.mdp.initial)
        return self._state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        reward = float(self.expert[self._state, action])
        self._state = self._draw(self.mdp.transitions[self._state, action])
        return self._state, reward, False, False, {}

    def expert_probabilities(self, one_hot_states: np.ndarray) -> np.ndarray:
        return np.asarray(one_hot_states @ self.expert, np.float32)

    def _draw(self, probabilities: torch.Tensor) -> int:
        return int(self.np_random.choice(len(probabilities), p=probabilities.numpy()))
