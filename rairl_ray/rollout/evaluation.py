"""Rows of results: returns, scores beside their baselines, and divergences."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rairl_ray.demos import Demonstrations
from rairl_ray.networks.distributions import Gaussian
from rairl_ray.networks.policy import PackPolicy
from rairl_ray.networks.standardizer import blocks
from rairl_ray.rollout.divergences import Expert, divergences
from rairl_ray.rollout.player import Played, Player

Row = dict[str, Any]
# Of the demonstrated episodes, this share must be comparable for a score.
_COMPARABLE_SHARE = 0.9


class Evaluation(NamedTuple):
    """For each member."""

    rows: list[Row]
    episodes: list[list[Played]]


class Evaluator:
    """The only place where imitation meets the environment's reward, and only to report it."""

    def __init__(
        self, player: Player, episodes: int, expert: Expert | None, time_limit: int | None
    ) -> None:
        self.player, self._episodes, self._time_limit = player, episodes, time_limit
        self._expert = expert or getattr(player.env.unwrapped, "expert_probabilities", None)
        self._truncated_at: set[int] = set()

    def run(self, policy: PackPolicy, keep_episodes: bool) -> Evaluation:
        """From the same starts each time, so that a curve shows learning and not luck."""
        keep = keep_episodes or self._expert is not None
        played = list(self.player.play(policy, self._episodes, keep_observations=keep))
        self._note_truncations(played)
        members = range(len(policy.weights))
        episodes = [[one for one in played if one.member == member] for member in members]
        rows = [self._row(policy.member(member), episodes[member]) for member in members]
        return Evaluation(rows, episodes if keep_episodes else [])

    def scale(self, demos: Demonstrations) -> Row:
        """The returns that score 1 and 0."""
        played = self.player.play_randomly()
        self._note_truncations(played)
        # An environment may truncate by itself, and need not do so at a fixed step.
        limit, *others = self._truncated_at or [self._time_limit]
        return {
            "demo_return": reference_return(demos, None if others else limit),
            "random_return": float(np.mean([sum(one.rewards) for one in played])),
        }

    def _note_truncations(self, played: Sequence[Played]) -> None:
        self._truncated_at |= {len(one.rewards) for one in played if not one.terminated}

    def _row(self, policy: PackPolicy, played: list[Played]) -> Row:
        returns = np.array([sum(one.rewards) for one in played])
        row: Row = {
            "eval_return": float(returns.mean()),
            "eval_return_std": float(returns.std()),
            "eval_length": float(np.mean([len(one.rewards) for one in played])),
        }
        if (rate := success_rate(played)) is not None:
            row["success_rate"] = rate
        if self._expert is not None:
            visited = np.concatenate([one.observations[:-1] for one in played])
            row |= divergences(policy, self._expert, visited)
        return row


class HeldOutEvaluator:
    """For a run without a simulator."""

    def __init__(self, held_out: Demonstrations) -> None:
        self._demos = held_out

    def run(self, policy: PackPolicy, keep_episodes: bool) -> Evaluation:
        members = range(len(policy.weights))
        errors = (action_error(policy.member(member), self._demos) for member in members)
        return Evaluation([{"eval_return": None, "held_out_error": error} for error in errors], [])

    def scale(self, demos: Demonstrations) -> Row:
        return {"demo_return": None, "random_return": None}


def action_error(policy: PackPolicy, demos: Demonstrations) -> float:
    """The chance of another discrete action, or the mean squared gap in a box scaled to [−1, 1]."""
    errors = []
    for rows in blocks(demos.actions):
        own = policy.distribution(demos.observations[None, rows])
        codes = policy.spaces.encode(demos.actions[rows], limit=1 - 1e-6)
        if isinstance(own, Gaussian):
            errors.append(np.square(own.mean[0].tanh().numpy() - np.tanh(codes)).mean(-1))
        else:
            errors.append(1 - (own.probs[0].numpy() * codes).sum(-1))
    return float(np.concatenate(errors).mean())


def reference_return(demos: Demonstrations, time_limit: int | None) -> float | None:
    """The demonstrations' mean return, if their episodes had as long as the agent's have."""
    counted = demos.finished | ~demos.finished.any()
    if time_limit is None:
        return demos.mean_return
    # A recorder may leave out the last step, or add the last state.
    at_limit = np.abs(demos.lengths - time_limit) <= 1
    comparable = counted & (at_limit | (demos.episode_terminated & (demos.lengths < time_limit)))
    if demos.mean_return is None or comparable.sum() < _COMPARABLE_SHARE * counted.sum():
        return None
    return float(demos.returns[comparable].mean())


def success_rate(played: Sequence[Played]) -> float | None:
    """None where the environment reports no success or failure."""
    reported = any(one.success is not None for one in played)
    return float(np.mean([bool(one.success) for one in played])) if reported else None


def score(
    episode_return: float | None, random_return: float | None, demo_return: float | None
) -> float | None:
    """0 for random actions and 1 for the demonstrations; None where those cannot be told apart."""
    if episode_return is None or demo_return is None or random_return in (None, demo_return):
        return None
    assert random_return is not None
    return (episode_return - random_return) / (demo_return - random_return)
