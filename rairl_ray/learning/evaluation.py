"""Rows of results: returns, scores beside their baselines, and divergences."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rairl_ray.bundled import bundled_expert
from rairl_ray.learning.divergences import Expert, divergences
from rairl_ray.learning.player import Played, Player
from rairl_ray.learning.policy import PackPolicy
from rairl_ray.settings import Settings
from rairl_ray.storage.models import load_policy

Row = dict[str, Any]


class Evaluator:
    """The only place where imitation meets the environment's reward, and only to report it."""

    def __init__(self, player: Player, settings: Settings) -> None:
        self.player, self._episodes = player, settings.evaluation_duration
        self._expert = _find_expert(player, settings)
        self._last: tuple[Any, list[Row]] = None, []

    def rows(self, policy: PackPolicy, env_steps: int, baselines: Sequence[Row]) -> list[Row]:
        # A warm start's first policy is the clone, which has just played these very episodes.
        asked = (env_steps, policy.weights.numpy().tobytes())
        if asked != self._last[0]:
            keep = self._expert is not None
            played = list(self.player.play(policy, self._episodes, env_steps, keep))
            self._last = (
                asked,
                [
                    self._row(policy.member(m), [one for one in played if one.member == m], base)
                    for m, base in enumerate(baselines)
                ],
            )
        return self._last[1]

    def _row(self, policy: PackPolicy, played: list[Played], baselines: Row) -> Row:
        returns = np.array([sum(one.rewards) for one in played])
        row = {
            "eval_return": float(returns.mean()),
            "eval_return_std": float(returns.std()),
            "eval_length": float(np.mean([len(one.rewards) for one in played])),
            "score": score(
                float(returns.mean()), baselines["random_return"], baselines["demo_return"]
            ),
        }
        if self._expert is not None:
            visited = np.concatenate([one.observations[:-1] for one in played])
            row |= divergences(policy, self._expert, visited)
        return row


def score(
    episode_return: float, random_return: float | None, demo_return: float | None
) -> float | None:
    """0 for random actions and 1 for the demonstrations; None where those cannot be told apart."""
    if demo_return is None or random_return is None or demo_return == random_return:
        return None
    return (episode_return - random_return) / (demo_return - random_return)


def _find_expert(player: Player, settings: Settings) -> Expert | None:
    path = bundled_expert(settings.expert) or settings.expert
    if path is None:
        return getattr(player.env.unwrapped, "expert_probabilities", None)
    expert = load_policy(path).pack
    expert.spaces.check_same(player.spaces, "expert")
    return expert
