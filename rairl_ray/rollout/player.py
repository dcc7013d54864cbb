"""Whole episodes in environments of their own."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch

from rairl_ray.envs.episode import Episode
from rairl_ray.errors import InputError
from rairl_ray.networks.distributions import Categorical, Gaussian
from rairl_ray.networks.policy import PackPolicy
from rairl_ray.streams import Stream, generator

# Codes [member, env, code], from flat observations and standard normal noise.
Chooser = Callable[[np.ndarray, np.ndarray], np.ndarray]

MAX_EPISODE_STEPS = 100_000
_MAX_ENVS = 16
_RANDOM_EPISODES = 32
_RANDOM_STEPS, _RANDOM_EPISODE_STEPS = 1000, 50


class Played(NamedTuple):
    """One episode. `observations` has a row more than `actions`, and is kept only on request."""

    member: int
    observations: list[np.ndarray]
    actions: list[Any]
    rewards: list[float]
    terminated: bool
    # None where the environment reports none.
    success: bool | None = None


def sampling_from(probabilities: Callable[[np.ndarray], np.ndarray]) -> Chooser:
    """Plays a discrete policy that is given as a function, such as an analytic expert."""

    def choose(observations: np.ndarray, noise: np.ndarray) -> np.ndarray:
        probs = torch.tensor(probabilities(observations))
        return Categorical.from_probs(probs).sample(torch.tensor(noise)).numpy()

    return choose


def weakened(policy: PackPolicy, strongest: float) -> Chooser:
    """Each environment of a wave gets its own share of the policy's action, and its own noise."""
    strengths = np.linspace(0, strongest, 4, dtype=np.float32).repeat(4)[:, None]
    deviations = np.tile(np.array([0.1, 0.25, 0.5, 1], np.float32), 4)[:, None]
    epsilons = torch.linspace(1, 1 - strongest, _MAX_ENVS)[:, None]

    def choose(observations: np.ndarray, noise: np.ndarray) -> np.ndarray:
        own, width = policy.distribution(observations), noise.shape[1]
        if isinstance(own, Gaussian):
            return strengths[:width] * own.mean.numpy() + deviations[:width] * noise
        probs = own.probs + epsilons[:width] * (1 / noise.shape[-1] - own.probs)
        return Categorical.from_probs(probs).sample(torch.from_numpy(noise)).numpy()

    return choose


def random_observations(make_env: Callable[[], gym.Env[Any, Any]]) -> np.ndarray:
    """What uniformly random actions lead to soon after a reset. It depends on no seed."""
    rng, rows = generator(0, Stream.SCALING), []
    with make_env() as env:
        episode = Episode(env)
        codes = np.arctanh(rng.uniform(-1, 1, (_RANDOM_STEPS, episode.spaces.action_size)))
        for action in episode.spaces.decode(codes.astype(np.float32)):
            if episode.over or len(episode.actions) == _RANDOM_EPISODE_STEPS:
                episode.start(int(rng.integers(2**31)))
            episode.step(action)
            rows.append(episode.observation.copy())
    # Training names such a fault when it meets it.
    return np.nan_to_num(rows, nan=0, posinf=0, neginf=0)


class Player:
    """Plays episodes for each member, several at a time so that one policy call serves them all."""

    def __init__(
        self,
        make_env: Callable[[], gym.Env[Any, Any]],
        seeds: Sequence[int],
        stream: Stream = Stream.EVALUATION,
    ) -> None:
        self._make_env, self._seeds, self._stream = make_env, seeds, stream
        self._episodes = [[Episode(make_env())] for _ in seeds]
        self.env, self.spaces = self._episodes[0][0].env, self._episodes[0][0].spaces

    def play(
        self,
        policy: PackPolicy | Chooser,
        episodes: int,
        position: int = 0,
        keep_observations: bool = False,
        cut_after: int | None = None,
    ) -> Iterator[Played]:
        """`position` addresses the random stream. `cut_after` is in steps."""
        choose = policy.typical_codes if isinstance(policy, PackPolicy) else policy
        for first in range(0, episodes, _MAX_ENVS):
            rngs = [generator(seed, self._stream, position, first) for seed in self._seeds]
            width = min(_MAX_ENVS, episodes - first)
            yield from self._wave(choose, width, rngs, keep_observations, cut_after)

    def play_randomly(self) -> list[Played]:
        """Episodes of uniformly random actions. They are the same for every run on a task."""
        rng, player = generator(0, self._stream), Player(self._make_env, [0])

        def choose(observations: np.ndarray, noise: np.ndarray) -> np.ndarray:
            return np.arctanh(rng.uniform(-1, 1, noise.shape)).astype(np.float32)

        with closing(player):
            return list(player.play(choose, _RANDOM_EPISODES))

    def close(self) -> None:
        for episodes in self._episodes:
            for episode in episodes:
                episode.env.close()

    def _wave(
        self,
        choose: Chooser,
        width: int,
        rngs: list[np.random.Generator],
        keep_observations: bool,
        cut_after: int | None,
    ) -> list[Played]:
        observations = np.zeros((len(rngs), width, self.spaces.observation_size), np.float32)
        played: dict[tuple[int, int], Played] = {}
        for member, (episodes, rng) in enumerate(zip(self._episodes, rngs, strict=True)):
            episodes += [Episode(self._make_env()) for _ in range(width - len(episodes))]
            for index, episode in enumerate(episodes[:width]):
                # Training draws its seeds below 2³¹.
                episode.start(int(rng.integers(2**31, 2**32)))
                observations[member, index] = episode.observation
                played[member, index] = Played(
                    member, [episode.observation.copy()], episode.actions, [], False
                )
        running = list(played)
        for step in range(1, MAX_EPISODE_STEPS + 1):
            noise = [r.standard_normal((width, self.spaces.action_size), np.float32) for r in rngs]
            actions = self.spaces.decode(choose(observations, np.array(noise)))
            for at in running:
                episode = self._episodes[at[0]][at[1]]
                reward, terminated = episode.step(actions[at])
                observations[at] = episode.observation
                played[at].rewards.append(reward)
                if keep_observations:
                    played[at].observations.append(episode.observation.copy())
                if episode.over:
                    played[at] = played[at]._replace(terminated=terminated, success=episode.success)
            running = [at for at in running if not self._episodes[at[0]][at[1]].over]
            if not running or step == cut_after:
                return list(played.values())
        raise InputError(
            f"An episode is still going after {MAX_EPISODE_STEPS:,} steps. Give the environment a "
            "time limit, such as 'env_config: {max_episode_steps: 1000}' for a Gymnasium id."
        )
