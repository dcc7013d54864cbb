"""Environments as RLlib users name them, which includes `tune.register_env`."""

import sys
from typing import Any

import gymnasium as gym

from rairl_ray.envs.make import EnvLike


def resolve_env(env: EnvLike | None) -> EnvLike | None:
    registry = sys.modules.get("ray.tune.registry")
    if not (isinstance(env, str) and registry):
        return env
    if not registry._global_registry.contains(registry.ENV_CREATOR, env):
        return env
    creator = registry._global_registry.get(registry.ENV_CREATOR, env)

    def registered(config: dict[str, Any]) -> gym.Env[Any, Any]:
        from ray.rllib.env.env_context import EnvContext

        return creator(EnvContext(config, worker_index=0))

    registered.__module__, registered.__qualname__ = "tune.register_env", env
    return registered
