"""The reward that RAIRL saves for other agents: a formula over its policy π.

`docs/reward.md` gives the reasons.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from rairl_ray.demos import Demonstrations
from rairl_ray.networks.distributions import Actions, Gaussian
from rairl_ray.networks.policy import PackPolicy
from rairl_ray.rewards.base import Arrays, Common, Reward, Trained
from rairl_ray.rewards.resemblance import Resemblance
from rairl_ray.rollout.player import Played, weakened
from rairl_ray.settings import RunOptions
from rairl_ray.streams import Stream, generator
from rairl_ray.transitions import Transitions

_WEAK_EPISODES, _WEAK_STEPS, _WEAK_STRENGTH = 16, 250, 0.75
_OWN_EPISODES, _OWN_STEPS = 8, 500


@dataclass(frozen=True)
class Constants:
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
    constants: Constants
    resemblance: Resemblance | None

    kind = "policy_formula"
    version = 1

    @classmethod
    def of_members(cls, trained: Trained) -> list[Self]:
        assert trained.demos and trained.player
        policy, demos, members = trained.policy, trained.demos, range(len(trained.members))
        if policy.spaces.discrete:
            return [cls._of_discrete(trained, member, demos) for member in members]
        weak, own = (
            list(trained.player.play(choose, episodes, trained.env_steps, True, steps))
            for choose, episodes, steps in (
                (weakened(policy, _WEAK_STRENGTH), _WEAK_EPISODES, _WEAK_STEPS),
                (policy.typical_codes, _OWN_EPISODES, _OWN_STEPS),
            )
        )
        rewards, constants = [], Constants()
        for member in members:
            weaker, visited = (
                [one for one in all_ if one.member == member] for all_ in (weak, own)
            )
            rng = generator(trained.members[member][RunOptions].seed, Stream.RESEMBLANCE)
            fitted = Resemblance.fit(
                demos.next_observations, _states(weaker), _states(visited), rng
            )
            absorbing = constants.best * _seeks_the_end(demos, weaker)
            common = trained.common(member)
            rewards.append(cls(*common, absorbing, policy.member(member), constants, fitted))
        return rewards

    @classmethod
    def _of_discrete(cls, trained: Trained, member: int, demos: Demonstrations) -> Self:
        common = trained.common(member)
        # It changes nothing for a policy that never ends an episode, and warns off the others.
        bonus = 0.0 if demos.terminations else common.settings["k"] * common.settings["reg_weight"]
        return cls(*common, 0.0, trained.policy.member(member), Constants(step_bonus=bonus), None)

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
        info, arrays = self.policy.to_stored()
        if self.resemblance:
            info["neighbor_share"] = self.resemblance.neighbor_share
            arrays |= self.resemblance.to_arrays()
        return info | asdict(self.constants), arrays

    @classmethod
    def from_stored(cls, common: Common, info: Mapping[str, Any], arrays: Arrays) -> Self:
        policy = PackPolicy.from_stored(common.spaces, info, arrays)
        constants = Constants(*(info[field.name] for field in fields(Constants)))
        fitted = None
        if not common.spaces.discrete:
            fitted = Resemblance.from_arrays(arrays, info["neighbor_share"])
        return cls(*common, info["absorbing_reward"], policy, constants, fitted)


def _states(episodes: list[Played]) -> np.ndarray:
    return np.nan_to_num(np.concatenate([one.observations[1:] for one in episodes]))


def _seeks_the_end(demos: Demonstrations, weaker: list[Played]) -> bool:
    """Whether the expert terminates more often than weaker behaviour, as if at a goal."""
    weak_rate = sum(one.terminated for one in weaker) / sum(len(one.actions) for one in weaker)
    return bool(2 * demos.terminations > demos.episodes) and bool(
        demos.terminations / demos.lengths.sum() > weak_rate
    )
