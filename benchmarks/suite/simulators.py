"""Factories for tasks of other packages, each of which is imported only when it is needed."""

from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

Env = gym.Env[Any, Any]
Step = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]

_META_WORLD_STEPS = 200
_DOOR_STEPS, _DOOR_HINGE_COLUMN, _DOOR_OPEN = 300, 28, 1.0


class _Landing(gym.Wrapper[Any, Any, Any, Any]):
    """LunarLander pays 100 for coming to rest, and takes 100 for a crash."""

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        landed = terminated and float(reward) > 0
        return observation, reward, terminated, truncated, info | {"is_success": landed}


class _MetaWorld(gym.Wrapper[Any, Any, Any, Any]):
    """Takes a seed at reset, which Meta-World ignores."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self.unwrapped.np_random = np.random.default_rng(seed)
        return self.env.reset()


class _DoorAjar(gym.Wrapper[Any, Any, Any, Any]):
    """People open the door less far than the task's own test asks."""

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, _ = self.env.step(action)
        is_open = bool(observation[_DOOR_HINGE_COLUMN] > _DOOR_OPEN)
        return observation, reward, terminated, truncated, {"is_success": is_open}


def lunar_lander(continuous: bool = False) -> Env:
    return _Landing(gym.make("LunarLander-v3", continuous=continuous))


def fetch(name: str) -> Env:
    return gym.make(f"gymnasium_robotics:{name}")


def adroit_door() -> Env:
    return _DoorAjar(gym.make("gymnasium_robotics:AdroitHandDoor-v1", _DOOR_STEPS))


def meta_world(name: str) -> Env:
    """With the goal in the observation, and a new one at each reset."""
    from metaworld.env_dict import ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE

    env = ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE[f"{name}-goal-observable"](seed=0)
    env._freeze_rand_vec, env.seeded_rand_vec = False, True
    # The space was made while the goal was still hidden.
    env.observation_space = gym.spaces.Box(-np.inf, np.inf, env.observation_space.shape, np.float64)
    return _MetaWorld(gym.wrappers.TimeLimit(env, _META_WORLD_STEPS))
