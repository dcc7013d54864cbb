"""The reward that an adversarial run's own agent learns from."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from rairl_ray.networks.reward_models import RewardModel, RewardSpec
from rairl_ray.rewards.base import Arrays, Common, Reward, Trained
from rairl_ray.transitions import Transitions


@dataclass(frozen=True, eq=False)
class DiscriminatorReward(Reward):
    """Its `settings` include a `RewardSpec`'s."""

    weights: Tensor

    kind = "discriminator"
    version = 1

    @classmethod
    def of_members(cls, trained: Trained, reward_model: str) -> list[Self]:
        spec = asdict(RewardSpec.of(trained.members[0].flat() | {"reward_model": reward_model}))
        return [
            cls(
                *trained.common(member, **spec),
                trained.tensor("absorbing_reward", member).item(),
                trained.tensor("reward.weights", member),
            )
            for member in range(len(trained.members))
        ]

    @cached_property
    def model(self) -> RewardModel:
        return RewardSpec.of(self.settings).build(self.spaces, torch.float32)

    def of_step(self, raw: Transitions) -> Tensor:
        parts = self.model.split(self.weights)
        return self.model.row_rewards(parts, self.standardized(raw), self.hp)

    def to_stored(self) -> tuple[dict[str, Any], Arrays]:
        parts = self.model.split(self.weights)
        arrays: Arrays = {}
        for name, network in self.model.networks.items():
            arrays |= network.to_arrays(name, parts[name])
        return {}, arrays

    @classmethod
    def from_stored(cls, common: Common, info: Mapping[str, Any], arrays: Arrays) -> Self:
        model = RewardSpec.of(common.settings).build(common.spaces, torch.float32)
        parts = [network.from_arrays(name, arrays) for name, network in model.networks.items()]
        # The absorbing state's trainable score is replaced by `absorbing_reward`.
        return cls(*common, info["absorbing_reward"], torch.cat([*parts, torch.zeros(1, 1)], -1))
