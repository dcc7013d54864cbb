"""The reward that a pair of critics implies: r = Q(s, a) − γ V(s')."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from rairl_ray.networks.critics import TwinCritics
from rairl_ray.networks.distributions import Actions
from rairl_ray.networks.policy import PackPolicy
from rairl_ray.rewards.base import Arrays, Common, Reward, Trained
from rairl_ray.spaces import Spaces
from rairl_ray.transitions import Transitions

_TWINS = ("critic_a", "critic_b")


@dataclass(frozen=True, eq=False)
class ImplicitReward(Reward):
    """Q is the twins' mean. V(s') = E Q(s', a') − Ω(π(·|s')), at a Gaussian's mean action."""

    policy: PackPolicy
    weights: Tensor

    kind = "implicit"
    version = 1

    @classmethod
    def of_members(cls, trained: Trained) -> list[Self]:
        values = trained.members[0].flat()
        shape = {key: values[key] for key in ("critic_hidden", "critic_layer_norm")}
        twins = trained.state["target_critics"].cpu().unflatten(-1, (2, -1))
        weights = trained.features.fold(twins, values["critic_hidden"][0]).flatten(-2).split(1)
        return [
            cls(
                *trained.common(member, **shape),
                0.0,
                trained.policy.member(member),
                weights[member],
            )
            for member in range(len(trained.members))
        ]

    def of_step(self, raw: Transitions) -> Tensor:
        batch, critics = raw.observed(self.standardizer), _critics(self.spaces, self.settings)

        def value(observations: Tensor, actions: Actions) -> Tensor:
            return actions.average(critics(self.weights, observations, actions)).mean(0)

        policy = self.policy.distribution(raw.next_observations.numpy())
        typical = policy.actions(torch.zeros_like(raw.codes))
        after = value(batch.next_observations, typical) - policy.penalty(self.omega)
        here = value(batch.observations, Actions(raw.codes, self.spaces.discrete))
        return here - self.hp.gamma * (1 - raw.terminated) * after

    def to_stored(self) -> tuple[dict[str, Any], Arrays]:
        info, arrays = self.policy.to_stored()
        for name, weights in zip(_TWINS, self.weights.chunk(2, -1), strict=True):
            arrays |= _critics(self.spaces, self.settings).mlp.to_arrays(name, weights)
        return info, arrays

    @classmethod
    def from_stored(cls, common: Common, info: Mapping[str, Any], arrays: Arrays) -> Self:
        mlp = _critics(common.spaces, common.settings).mlp
        weights = torch.cat([mlp.from_arrays(name, arrays) for name in _TWINS], -1)
        policy = PackPolicy.from_stored(common.spaces, info, arrays)
        return cls(*common, info["absorbing_reward"], policy, weights)


def _critics(spaces: Spaces, settings: Mapping[str, Any]) -> TwinCritics:
    hidden = tuple(settings["critic_hidden"])
    return TwinCritics(spaces, hidden, settings["critic_layer_norm"], torch.float32)
