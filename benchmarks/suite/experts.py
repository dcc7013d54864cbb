"""Scripted experts, as functions from an environment and its observation to an action."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

Env = gym.Env[Any, Any]
Expert = Callable[[Env, Any], Any]


def balance(env: Env, observation: np.ndarray) -> np.ndarray:
    return np.clip([np.dot([0.15, 2.5, 0.25, 0.5], observation)], -1, 1)


def carry(env: Env, observation: np.ndarray) -> np.ndarray:
    hand, block, goal, opening = np.split(observation, [3, 6, 9])
    if np.linalg.norm(block - hand) > 0.015:
        return _move(20 * (block - hand), fingers=1)
    return _move(20 * (block - hand if opening[0] > 0.5 else goal - block), fingers=-1)


def lunar_lander(env: Env, observation: np.ndarray) -> Any:
    from gymnasium.envs.box2d.lunar_lander import heuristic

    return heuristic(env, observation)


def fetch_pick_and_place(env: Env, observation: dict[str, np.ndarray]) -> np.ndarray:
    to_block, opening = observation["observation"][6:9], observation["observation"][9:11].sum()
    if np.linalg.norm(to_block[:2]) > 0.02:
        return _move(10 * (to_block + np.array([0, 0, 0.05])), fingers=1)
    if np.linalg.norm(to_block) > 0.02:
        return _move(10 * to_block, fingers=1)
    if opening > 0.055:
        return _move(10 * to_block, fingers=-1)
    return _move(10 * (observation["desired_goal"] - observation["achieved_goal"]), fingers=-1)


def meta_world(name: str, env: Env, observation: np.ndarray) -> np.ndarray:
    from metaworld.policies import ENV_POLICY_MAP

    # The scripts warn of actions outside the box, and some write into their observation.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return np.clip(ENV_POLICY_MAP[name]().get_action(observation.copy()), -1, 1)


def record(env: Env, expert: Expert, episodes: int, seed: int, path: Path) -> None:
    """Write the episodes, failed ones too, to an npz file."""
    names = ("observations", "actions", "rewards", "next_observations", "terminated", "truncated")
    rows = []
    for start in np.random.default_rng(seed).integers(2**31, size=episodes):
        observation, _ = env.reset(seed=int(start))
        over = False
        while not over:
            action, before = expert(env, observation), _flat(env, observation)
            observation, reward, terminated, truncated, _ = env.step(action)
            rows.append((before, action, reward, _flat(env, observation), terminated, truncated))
            over = terminated or truncated
    columns: dict[str, Any] = dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))
    np.savez_compressed(path, **columns)


def _flat(env: Env, observation: Any) -> np.ndarray:
    return np.array(gym.spaces.flatten(env.observation_space, observation), np.float32)


def _move(velocity: np.ndarray, fingers: float) -> np.ndarray:
    return np.clip([*velocity, fingers], -1, 1)
