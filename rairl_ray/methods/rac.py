"""Regularized actor-critic (Yang et al. 2019)."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rairl_ray import steps
from rairl_ray.errors import InputError
from rairl_ray.files import reading
from rairl_ray.methods.base import Method, Task
from rairl_ray.methods.defaults import ACTOR_CRITIC, QUICK, SMALL, continuous, discrete
from rairl_ray.options import Options
from rairl_ray.rewards.task.features import FeaturesName, not_named
from rairl_ray.rewards.task.model import TaskModel
from rairl_ray.settings import Settings
from rairl_ray.storage.run_folder import read_reward_info

if TYPE_CHECKING:
    from rairl_ray.engine.update import Recipe

_INHERITED = ("gamma", "regularizer", "q", "k", "reg_weight", "reference_std")
# A task reward's scale is known: the expert earns about 1 more a step than the weakest.
ON_TASK_REWARD: dict[str, Any] = {"reg_weight": 0.015, "n_step": 5, "actor_lr": 1e-3}
# It shows no way round an obstacle, so the agent must come upon one.
EXPLORING = {"initial_std": 1.0, "num_steps_sampled_before_learning_starts": 3000}


class SavedRewardOptions(Options):
    reward: str | Path | None = None
    exact_reward: bool = False
    reward_features: FeaturesName = None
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

    def teacher_options(self, settings: Settings) -> dict[str, Any]:
        options = settings[SavedRewardOptions]
        return {"exact": options.exact_reward, "features": options.reward_features}

    def inherited(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Any but a task reward means what it does only under its own run's regularizer."""
        if not given.get("reward"):
            return {}
        with reading(given["reward"]):
            info = read_reward_info(given["reward"])
            own, boxed = info.get("reusable", info), info["spaces"]["action"]["type"] == "Box"
            if own["kind"] == "task" and not given.get("exact_reward"):
                if TaskModel.from_json(own["model"]).features and not given.get("reward_features"):
                    raise InputError(not_named(own["features"], "the setting 'reward_features'"))
                return ON_TASK_REWARD | (EXPLORING if boxed else {}) | {"gamma": own["gamma"]}
            own_choice = {"regularizer", "q"} if {"regularizer", "q"} & set(given) else set()
            return {key: info["settings"][key] for key in _INHERITED if key not in own_choice}

    def fixed_defaults(self) -> dict[str, Any]:
        return super().fixed_defaults() | dict.fromkeys([*_INHERITED, *ON_TASK_REWARD, *EXPLORING])
