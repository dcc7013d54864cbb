"""Stepping every member's environments in lock step, into flat arrays."""

import math
import uuid
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rairl_ray.envs.episode import Episode
from rairl_ray.networks.policy import PackPolicy
from rairl_ray.spaces import Spaces
from rairl_ray.streams import Stream, generator


class Rollout(NamedTuple):
    """Arrays [member, step, env, width], with raw observations, and the episodes that ended."""

    observations: np.ndarray
    next_observations: np.ndarray
    codes: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    starts: np.ndarray
    returns_and_lengths: list[tuple[float, int]]

    @classmethod
    def side_by_side(cls, rollouts: Sequence["Rollout"]) -> "Rollout":
        """As if one worker had all of the environments."""
        *columns, ended = zip(*rollouts, strict=True)
        return cls._make([*(np.concatenate(c, 2) for c in columns), list(chain(*ended))])


class OpenEpisodes(NamedTuple):
    """For each member, what replays a worker's unfinished episodes. `token` says who has them."""

    members: list[dict[str, np.ndarray]]
    token: str = "restored"


class Sampled(NamedTuple):
    runner: int
    rollout: Rollout
    episodes: OpenEpisodes


class Sampler:
    """A rollout worker. It holds nothing that a restart could lose."""

    def __init__(
        self,
        make_env: Callable[[], gym.Env[Any, Any]],
        seeds: Sequence[int],
        envs_per_member: int = 1,
        runner: int = 0,
    ) -> None:
        self._seeds, self._runner, self._token = seeds, runner, ""
        self._episodes = [[Episode(make_env()) for _ in range(envs_per_member)] for _ in seeds]
        self.spaces: Spaces = self._episodes[0][0].spaces
        self._noise = np.zeros((len(seeds), envs_per_member, self.spaces.action_size), np.float32)

    def serve(
        self, policy: PackPolicy, steps: int, position: int, episodes: Mapping[int, OpenEpisodes]
    ) -> Sampled:
        """`sample`, going on from this worker's `episodes`, or from new ones if it has none."""
        own = episodes.get(self._runner)
        if not own or own.token != self._token:
            self._replay(own)
        rollout = self.sample(policy, steps, position)
        self._token = uuid.uuid4().hex
        return Sampled(self._runner, rollout, OpenEpisodes(self._open_episodes(), self._token))

    def sample(self, policy: PackPolicy, steps: int, position: int) -> Rollout:
        """Take `steps` steps in each environment.

        `position`, the run's step count, addresses the random stream: no two calls, runners or
        restarts of a runner share one.
        """
        spaces, members, envs = self.spaces, len(self._episodes), len(self._episodes[0])
        rngs = [generator(seed, Stream.SAMPLING, self._runner, position) for seed in self._seeds]
        shape = (steps, envs, spaces.action_size)
        noise = np.stack([rng.standard_normal(shape, np.float32) for rng in rngs])
        if kept := policy.noise_correlation:
            noise *= math.sqrt(1 - kept**2)
            for step in range(steps):
                noise[:, step] = self._noise = kept * self._noise + noise[:, step]
        widths = (spaces.observation_size, spaces.observation_size, spaces.action_size, 1, 1)
        columns = [np.empty((members, steps, envs, width), np.float32) for width in widths]
        observations, next_observations, codes, rewards, terminated = columns
        starts = np.zeros(rewards.shape, bool)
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
                    starts[member, step, index] = True
                observations[member, step, index] = episode.observation
            codes[:, step] = chosen = policy.sampled_codes(observations[:, step], noise[:, step])
            actions = spaces.decode(chosen)
            for member, index, episode in slots:
                at = (member, step, index)
                rewards[at], terminated[at] = episode.step(actions[member, index])
                next_observations[at] = episode.observation
                if episode.over:
                    ended.append((episode.total_reward, len(episode.actions)))
        return Rollout._make([*columns, starts, ended])

    def close(self) -> None:
        for episode in chain(*self._episodes):
            episode.env.close()

    def _open_episodes(self) -> list[dict[str, np.ndarray]]:
        return [
            {
                f"env{index}.{key}": value
                for index, episode in enumerate(episodes)
                for key, value in episode.get_state().items()
            }
            | {"noise": noise}
            for episodes, noise in zip(self._episodes, self._noise, strict=True)
        ]

    def _replay(self, state: OpenEpisodes | None) -> None:
        self._noise = np.zeros_like(self._noise)
        if state:
            self._noise = np.stack([arrays["noise"] for arrays in state.members])
        for member, episodes in enumerate(self._episodes):
            for index, episode in enumerate(episodes):
                episode.over = True
                if state:
                    arrays = state.members[member]
                    episode.replay(arrays[f"env{index}.seed"], arrays[f"env{index}.actions"])
