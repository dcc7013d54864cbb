"""Learned returns beside true ones."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from rairl_ray.networks.policy import PackPolicy
from rairl_ray.rewards.base import Reward
from rairl_ray.rollout.player import Chooser, Played, Player, weakened

_WEAKENED_EPISODES, _OWN_EPISODES = 48, 8


def returns_of_mixed_quality(
    player: Player, reward: Reward, policy: PackPolicy, agents: Sequence[PackPolicy]
) -> pd.DataFrame:
    """The new agents' episodes are those most likely to exploit the reward."""
    sources: list[tuple[str, PackPolicy | Chooser, int]] = [
        ("weakened policy", weakened(policy, 1), _WEAKENED_EPISODES),
        ("policy", policy, _OWN_EPISODES),
        *(("new agent", agent, _OWN_EPISODES) for agent in agents),
    ]
    return pd.DataFrame(
        {"source": name, "learned_return": _learned(reward, one), "true_return": sum(one.rewards)}
        for position, (name, choose, episodes) in enumerate(sources, 1)
        for one in player.play(choose, episodes, position, keep_observations=True)
    )


def _learned(reward: Reward, played: Played) -> float:
    states = np.array(played.observations)
    terminated = np.zeros((len(played.actions), 1), np.float32)
    terminated[-1] = played.terminated
    codes = reward.encode(np.array(played.actions))
    return float(reward.of_codes(states[:-1], states[1:], codes, terminated).sum())
