"""The task reward as a kind of saved reward."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from rairl_ray.envs.names import observation_names
from rairl_ray.errors import InputError
from rairl_ray.rewards.base import Arrays, Common, Reward, Trained
from rairl_ray.rewards.task.episodes import expert_traces, weakened_traces
from rairl_ray.rewards.task.features import Features, describer, not_named
from rairl_ray.rewards.task.fit import fit_model
from rairl_ray.rewards.task.model import TaskModel
from rairl_ray.rewards.task.options import TaskRewardOptions
from rairl_ray.rewards.task.quantities import Describe
from rairl_ray.settings import RunOptions
from rairl_ray.streams import Stream, generator
from rairl_ray.transitions import Transitions

# It does not depend on the run's own discount, which suits a discriminator's short horizon.
_GAMMA = 0.99
# The weakened episodes take half as many steps as the run has, within these bounds.
_FEWEST_STEPS, _MOST_STEPS = 4000, 10_000


@dataclass(frozen=True, eq=False)
class TaskReward(Reward):
    """`model`, applied to transitions. Its `absorbing_reward` is that of a failure."""

    model: TaskModel
    describe: Describe
    features_name: str | None

    kind = "task"
    version = 1

    @classmethod
    def of_members(cls, trained: Trained) -> list[Self]:
        demos, player, spaces = trained.demos, trained.player, trained.policy.spaces
        assert demos and player
        options = trained.members[0][TaskRewardOptions]
        names = options.observation_names or observation_names(player.env, demos.names)
        describe = describer(spaces, options.reward_features)
        seeds = [member[RunOptions].seed for member in trained.members]
        budget = int(np.clip(trained.env_steps // 2, _FEWEST_STEPS, _MOST_STEPS))
        expert = expert_traces(demos, spaces, describe)
        weakened = weakened_traces(player, trained.policy, seeds, demos, budget, describe)
        rewards = []
        for member, (seed, own) in enumerate(zip(seeds, weakened, strict=True)):
            rng = generator(seed, Stream.TASK_REWARD)
            model = fit_model(expert, own, names, spaces.discrete, rng)
            common = trained.common(member, gamma=_GAMMA)
            rewards.append(cls(*common, model.failure, model, describe, options.reward_features))
        return rewards

    def with_features(self, features: Features | str | None) -> Self:
        """A stored reward that uses the user's features works only once the user names them."""
        if not self.model.features:
            return self
        if not features:
            remedy = "load_reward(path, features=...), or --config '{reward_features: ...}'"
            raise InputError(not_named(self.features_name, remedy))
        return replace(self, describe=describer(self.spaces, features))

    def of_step(self, raw: Transitions) -> Tensor:
        steps = self.describe(*(column[0].numpy() for column in raw[:3]))
        for name in self.model.features - set(steps.features):
            raise InputError(f"The reward needs the feature '{name}' from 'reward_features'.")
        rewards, gamma = self.model.of_steps(steps), self.settings["gamma"]
        if (terminated := raw.terminated[0, :, 0].numpy()).any():
            gain = self.model.absorbing(steps) - self.absorbing_reward
            rewards += terminated * gain * gamma / (1 - gamma)
        return torch.from_numpy(rewards).float().reshape(raw.terminated.shape)

    def to_stored(self) -> tuple[dict[str, Any], Arrays]:
        own = {"gamma": self.settings["gamma"], "features": self.features_name}
        return own | {"model": asdict(self.model)}, {}

    @classmethod
    def from_stored(cls, common: Common, info: Mapping[str, Any], arrays: Arrays) -> Self:
        common = common._replace(settings=common.settings | {"gamma": info["gamma"]})
        model, describe = TaskModel.from_json(info["model"]), describer(common.spaces, None)
        return cls(*common, info["absorbing_reward"], model, describe, info["features"])
