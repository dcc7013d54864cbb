"""The reward that RAIRL saves for other agents. `docs/reward.md` gives the reasons."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from rairl_ray.demos import Demonstrations
from rairl_ray.learning.distributions import Actions, Gaussian
from rairl_ray.learning.player import Played, Player, weakened
from rairl_ray.learning.policy import PackPolicy
from rairl_ray.learning.resemblance import Resemblance
from rairl_ray.learning.reward import Reward
from rairl_ray.learning.streams import Stream, generator
from rairl_ray.learning.transitions import Transitions
from rairl_ray.settings import Settings

# These two, and the weights in `resemblance`, are part of the stored format.
_BEST, _MISMATCH_WEIGHT = 4.0, 2.0
_WEAK_EPISODES, _WEAK_STEPS, _WEAK_STRENGTH = 16, 250, 0.75


@dataclass(frozen=True, eq=False)
class ReusableReward(Reward):
    """With discrete actions, t(s, a; π) plus `step_bonus`, under which π is exactly optimal.

    With continuous ones, a's agreement with π's action times the `resemblance` of s'.
    """

    policy: PackPolicy
    step_bonus: float
    resemblance: Resemblance | None

    def of_step(self, raw: Transitions) -> Tensor:
        policy = self.policy.distribution(raw.observations.numpy())
        if not isinstance(policy, Gaussian):
            omega = self.hp.regularizer(self.settings.regularizer, discrete=True)
            taken = Actions(raw.codes, discrete=True)
            return taken.average(policy.reward(omega, taken)) + self.step_bonus
        assert self.resemblance
        mismatch = (raw.codes.tanh() - policy.mean.tanh()).square().mean(-1, keepdim=True).sqrt()
        agreement = torch.exp(-_MISMATCH_WEIGHT * mismatch)
        return _BEST * agreement * self.resemblance(raw.next_observations.numpy())


def reusable_rewards(
    policy: PackPolicy,
    members: Sequence[Settings],
    demos: Demonstrations,
    player: Player,
    position: int,
) -> list[ReusableReward]:
    """One for each member. `position` addresses the random stream."""
    spaces, played = policy.spaces, []
    if not spaces.discrete:
        choose = weakened(policy, _WEAK_STRENGTH)
        played = list(player.play(choose, _WEAK_EPISODES, position, True, _WEAK_STEPS))
    rewards = []
    for member, settings in enumerate(members):
        absorbing, bonus, resemblance = 0.0, 0.0, None
        if not spaces.discrete:
            own = [one for one in played if one.member == member]
            visited = np.nan_to_num(np.concatenate([one.observations[1:] for one in own]))
            rng = generator(settings.seed, Stream.RESEMBLANCE)
            resemblance = Resemblance.fit(demos.next_observations, visited, rng)
            absorbing = _BEST * _seeks_the_end(demos, own)
        elif not demos.terminations:
            # It changes nothing for a policy that never ends an episode, and warns off the others.
            bonus = settings.k * settings.reg_weight
        common = (spaces, settings, policy.standardizer, absorbing)
        rewards.append(ReusableReward(*common, policy.member(member), bonus, resemblance))
    return rewards


def _seeks_the_end(demos: Demonstrations, weaker: list[Played]) -> bool:
    """Whether the expert terminates more often than weaker behaviour, as if at a goal."""
    weak_rate = sum(one.terminated for one in weaker) / sum(len(one.actions) for one in weaker)
    return bool(2 * demos.terminations > demos.episodes) and bool(
        demos.terminations / demos.lengths.sum() > weak_rate
    )
