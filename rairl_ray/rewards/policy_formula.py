"""Formulas over a policy π: the exact t, and what RAIRL saved up to release 0.4.0."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from rairl_ray.networks.distributions import Actions, Gaussian
from rairl_ray.networks.policy import PackPolicy
from rairl_ray.rewards.base import Arrays, Common, Reward
from rairl_ray.rewards.resemblance import Resemblance
from rairl_ray.transitions import Transitions


class Constants(NamedTuple):
    best: float = 4.0
    mismatch_weight: float = 2.0
    distance_weight: float = 0.8
    shortfall_weight: float = 0.7
    step_bonus: float = 0.0


@dataclass(frozen=True, eq=False)
class PolicyFormula(Reward):
    """With discrete actions, t(s, a; π) plus a bonus, under which π is exactly optimal.

    With continuous ones, best · exp(−Σ weight · cost), for a's mismatch with π's action and for
    the two costs of s' in `resemblance`.
    """

    policy: PackPolicy
    constants: Constants = field(default_factory=Constants)
    resemblance: Resemblance | None = None

    kind = "policy_formula"
    version = 1

    def of_step(self, raw: Transitions) -> Tensor:
        policy, own = self.policy.distribution(raw.observations.numpy()), self.constants
        if not isinstance(policy, Gaussian):
            taken = Actions(raw.codes, discrete=True)
            return taken.average(policy.reward(self.omega, taken)) + own.step_bonus
        assert self.resemblance
        mismatch = (raw.codes.tanh() - policy.mean.tanh()).square().mean(-1, keepdim=True).sqrt()
        excess, shortfall = self.resemblance.costs(raw.next_observations.numpy())
        state_cost = own.distance_weight * excess + own.shortfall_weight * shortfall
        return (
            own.best * torch.exp(-own.mismatch_weight * mismatch) * torch.exp(-state_cost).float()
        )

    def to_stored(self) -> tuple[dict[str, Any], Arrays]:
        raise NotImplementedError("This kind is read, and no longer written.")

    @classmethod
    def from_stored(cls, common: Common, info: Mapping[str, Any], arrays: Arrays) -> Self:
        policy = PackPolicy.from_stored(common.spaces, info, arrays)
        constants = Constants(*(info[name] for name in Constants._fields))
        fitted = None
        if not common.spaces.discrete:
            fitted = Resemblance.from_arrays(arrays, info["neighbor_share"])
        return cls(*common, info["absorbing_reward"], policy, constants, fitted)
