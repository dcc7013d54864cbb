"""Seeded random play. The environment's reward is never looked at."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rairl_ray.spaces import Spaces, choices


class Play(NamedTuple):
    """One step, or an array of steps in each field."""

    observations: Any
    actions: Any
    next_observations: Any
    terminated: Any
    truncated: Any
    # Counted from 1 within the episode.
    step: Any
    # Of the step, and of the reset before it.
    seconds: Any

    @classmethod
    def of(cls, steps: list["Play"]) -> "Play":
        return cls(*map(np.array, zip(*steps, strict=True)))


def random_steps(
    env: gym.Env[Any, Any], spaces: Spaces, longest: int, before_step: Callable[[], None]
) -> Iterator[Play]:
    """Without end, in episodes of at most `longest` steps."""
    rng, space = np.random.default_rng(0), spaces.action
    # Gentle episodes stay clear of the speeds at which observations are clipped.
    for effort in cycle((1, 0.25)):
        started = time.perf_counter()
        observation = spaces.flatten(env.reset(seed=int(rng.integers(2**31)))[0]).copy()
        for step in range(1, longest + 1):
            # Actions that are held for a while lead further from the start.
            if step == 1 or rng.random() < 0.5:
                action = _random_action(rng, space, effort)
            before_step()
            result, _, terminated, truncated, _ = env.step(action.copy())
            following, seconds = spaces.flatten(result).copy(), time.perf_counter() - started
            yield Play(
                observation, action, following, bool(terminated), bool(truncated), step, seconds
            )
            if terminated or truncated:
                break
            observation, started = following, time.perf_counter()


@contextmanager
def own_randomness() -> Iterator[None]:
    """Many environments draw from the global generators, which the caller may have seeded."""
    states = random.getstate(), np.random.get_state()
    random.seed(0)
    np.random.seed(0)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


def _random_action(rng: np.random.Generator, space: Any, effort: float) -> Any:
    if isinstance(space, gym.spaces.Discrete):
        return rng.choice(choices(space))
    center, radius = (space.high + space.low) / 2, (space.high - space.low) / 2
    return (center + effort * radius * rng.uniform(-1, 1, space.shape)).astype(space.dtype)


def leaves(space: Any) -> list[Any]:
    """The Box and Discrete spaces that make up a flat observation, in order."""
    if isinstance(space, gym.spaces.Dict):
        return [leaf for part in space.values() for leaf in leaves(part)]
    return [space]


def compact(space: Any, observations: np.ndarray) -> np.ndarray:
    """Flat observations with a number in place of each one-hot block."""
    parts = leaves(space)
    blocks = np.split(observations, np.cumsum([gym.spaces.flatdim(p) for p in parts])[:-1], axis=1)
    numbers = [
        block @ np.arange(block.shape[1])[:, None]
        if isinstance(part, gym.spaces.Discrete)
        else block
        for part, block in zip(parts, blocks, strict=True)
    ]
    return np.hstack(numbers, dtype=np.float64)
