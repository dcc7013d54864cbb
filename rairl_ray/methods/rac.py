"""Regularized actor-critic (Yang et al. 2019)."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rairl_ray import steps
from rairl_ray.files import reading
from rairl_ray.methods.base import Method, Task
from rairl_ray.methods.defaults import ACTOR_CRITIC, QUICK, SMALL, continuous, discrete
from rairl_ray.options import Options
from rairl_ray.settings import Settings
from rairl_ray.storage.run_folder import read_reward_info

if TYPE_CHECKING:
    from rairl_ray.engine.update import Recipe

_INHERITED = ("gamma", "regularizer", "q", "k", "reg_weight", "reference_std")


class SavedRewardOptions(Options):
    reward: str | Path | None = None
    standardize_observations: bool = True


def _taught(task: Task) -> bool:
    return continuous(task) and bool(task.chosen[SavedRewardOptions].reward)


class RAC(Method):
    """Reinforcement learning on the environment's reward, or on a saved one."""

    name = "RAC"
    groups = (*ACTOR_CRITIC, SavedRewardOptions)
    rules = ((discrete, SMALL), (continuous, {"initial_std": 0.6}), (_taught, QUICK))
    takes_env_reward = True

    def recipe(self, setup: steps.Setup) -> Recipe:
        agent = steps.ActorCritic(setup)
        return setup.recipe([agent], {"actor_critic": [agent.update_critics, agent.update_actor]})

    def teacher(self, settings: Settings) -> str | None:
        path = settings[SavedRewardOptions].reward
        return os.fspath(path) if path else None

    def inherited(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """A reward means what it does only under its own run's discount and regularizer."""
        if not given.get("reward"):
            return {}
        with reading(given["reward"]):
            saved = read_reward_info(given["reward"])["settings"]
            own_choice = {"regularizer", "q"} if {"regularizer", "q"} & set(given) else set()
            return {key: saved[key] for key in _INHERITED if key not in own_choice}

    def fixed_defaults(self) -> dict[str, Any]:
        return super().fixed_defaults() | dict.fromkeys(_INHERITED)
