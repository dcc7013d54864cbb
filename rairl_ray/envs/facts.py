"""What is known of an environment before any training."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium as gym

from rairl_ray.envs.make import EnvLike, env_name, make_env
from rairl_ray.spaces import Spaces


@dataclass(frozen=True)
class EnvFacts:
    """What demonstrations are checked against. `make` is None where there is no simulator."""

    name: str
    spaces: Spaces
    time_limit: int | None
    make: Callable[[], gym.Env[Any, Any]] | None = None

    @classmethod
    def of(cls, env: "EnvLike | gym.Env[Any, Any]", env_config: Any = None) -> "EnvFacts":
        if isinstance(env, gym.Env):
            name = env.spec.id if env.spec else type(env).__name__
            return cls(name, Spaces(env.observation_space, env.action_space), _time_limit(env))
        make = partial(make_env, env, env_config)
        with make() as made:
            facts = cls.of(made)
        return cls(env_name(env), facts.spaces, facts.time_limit, make)


def _time_limit(env: gym.Env[Any, Any]) -> int | None:
    limits = []
    while isinstance(env, gym.Wrapper):
        if isinstance(env, gym.wrappers.TimeLimit):
            limits.append(env._max_episode_steps)
        env = env.env
    return min(limits, default=None)
