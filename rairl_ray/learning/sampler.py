"""Stepping every member's environments in lock step, into flat arrays."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rairl_ray.envs.episode import Episode
from rairl_ray.learning.policy import PackPolicy
from rairl_ray.learning.streams import Stream, generator
from rairl_ray.spaces import Spaces


class Rollout(NamedTuple):
    """Arrays [member, row, width], with raw observations, and the episodes that ended."""

    observations: np.ndarray
    next_observations: np.ndarray
    codes: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    returns_and_lengths: list[tuple[float, int]]


class Sampler:
    def __init__(
        self,
        make_env: Callable[[], gym.Env[Any, Any]],
        seeds: Sequence[int],
        envs_per_member: int = 1,
        runner: int = 0,
    ) -> None:
        self._seeds, self._runner = seeds, runner
        self._episodes = [[Episode(make_env()) for _ in range(envs_per_member)] for _ in seeds]
        self.spaces: Spaces = self._episodes[0][0].spaces

    def sample(self, policy: PackPolicy, steps: int, position: int) -> Rollout:
        """Take `steps` steps in each environment.

        `position`, the run's step count, addresses the random stream: no two calls, runners or
        restarts of a runner share one.
        """
        spaces, members, envs = self.spaces, len(self._episodes), len(self._episodes[0])
        rngs = [generator(seed, Stream.SAMPLING, self._runner, position) for seed in self._seeds]
        shape = (steps, envs, spaces.action_size)
        noise = np.stack([rng.standard_normal(shape, np.float32) for rng in rngs])
        widths = (spaces.observation_size, spaces.observation_size, spaces.action_size, 1, 1)
        columns = [np.empty((members, steps, envs, width), np.float32) for width in widths]
        observations, next_observations, codes, rewards, terminated = columns
        slots = [
            (member, index, episode)
            for member, episodes in enumerate(self._episodes)
            for index, episode in enumerate(episodes)
        ]
        ended = []
        for step in range(steps):
            for member, index, episode in slots:
                if episode.over:
                    episode.start(int(rngs[member].integers(2**31)))
                observations[member, step, index] = episode.observation
            codes[:, step] = chosen = policy.sampled_codes(observations[:, step], noise[:, step])
            actions = spaces.decode(chosen)
            for member, index, episode in slots:
                at = (member, step, index)
                rewards[at], terminated[at] = episode.step(actions[member, index])
                next_observations[at] = episode.observation
                if episode.over:
                    ended.append((episode.total_reward, len(episode.actions)))
        return Rollout._make([*(c.reshape(members, steps * envs, -1) for c in columns), ended])

    def get_state(self) -> list[dict[str, np.ndarray]]:
        """For each member, what replays its unfinished episodes."""
        return [
            {
                f"env{index}.{key}": value
                for index, episode in enumerate(episodes)
                for key, value in episode.get_state().items()
            }
            for episodes in self._episodes
        ]

    def set_state(self, state: list[dict[str, np.ndarray]]) -> None:
        for episodes, arrays in zip(self._episodes, state, strict=True):
            for index, episode in enumerate(episodes):
                episode.replay(arrays[f"env{index}.seed"], arrays[f"env{index}.actions"])

    def close(self) -> None:
        for episodes in self._episodes:
            for episode in episodes:
                episode.env.close()
