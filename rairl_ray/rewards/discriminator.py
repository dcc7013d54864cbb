"""The reward that an adversarial run's own agent learns from."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from rairl_ray.hyperparameters import Hyperparameters
from rairl_ray.networks.features import Features
from rairl_ray.networks.reward_models import RewardModel, RewardSpec
from rairl_ray.rewards.base import Arrays, Common, Reward, Trained
from rairl_ray.spaces import Spaces
from rairl_ray.transitions import Transitions

# A program that reads version 1's networks, which take other inputs, must not find these.
_PREFIX = "discriminator."


@dataclass(frozen=True, eq=False)
class DiscriminatorReward(Reward):
    """Its `settings` include a `RewardSpec`'s."""

    features: Features
    weights: Tensor

    kind = "discriminator"
    version = 2

    @classmethod
    def of_members(cls, trained: Trained, reward_model: str) -> list[Self]:
        spec = asdict(RewardSpec.of(trained.members[0].flat() | {"reward_model": reward_model}))
        absorbing = trained.state["absorbing_reward"].ravel().tolist()
        weights = trained.state["reward.weights"].cpu().clone().split(1)
        return [
            cls(*trained.common(member, **spec), absorbing[member], trained.features, own)
            for member, own in enumerate(weights)
        ]

    @cached_property
    def model(self) -> RewardModel:
        return _build(self.settings, self.features, self.spaces)

    def of_step(self, raw: Transitions) -> Tensor:
        parts = self.model.split(self.weights)
        hp = Hyperparameters(**vars(self.hp), column_gains=torch.tensor(self.features.gains))
        return self.model.row_rewards(parts, raw.observed(self.features), hp)

    def to_stored(self) -> tuple[dict[str, Any], Arrays]:
        parts, arrays = self.model.split(self.weights), self.features.to_arrays()
        for name, network in self.model.networks.items():
            arrays |= network.to_arrays(_PREFIX + name, parts[name])
        return {}, arrays

    @classmethod
    def from_stored(cls, common: Common, info: Mapping[str, Any], arrays: Arrays) -> Self:
        features, prefix = Features.plain(common.standardizer), ""
        if info["kind_version"] > 1:
            features, prefix = Features.from_arrays(arrays), _PREFIX
        networks = _build(common.settings, features, common.spaces).networks
        parts = [network.from_arrays(prefix + name, arrays) for name, network in networks.items()]
        # The absorbing state's trainable score is replaced by `absorbing_reward`.
        weights = torch.cat([*parts, torch.zeros(1, 1)], -1)
        return cls(*common, info["absorbing_reward"], features, weights)


def _build(settings: Mapping[str, Any], features: Features, spaces: Spaces) -> RewardModel:
    return RewardSpec.of(settings).build(features.in_place_of(spaces), torch.float32)
