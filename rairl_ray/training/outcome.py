"""The policy that a run hands over: its actor's average or, if that is worse, its clone.

Young critics can lead an actor away from a good clone. The learned reward shows that, since the
actor then earns less of it. The environment's reward and successes have no say.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from rairl_ray.hyperparameters import Hyperparameters
from rairl_ray.networks.policy import PackPolicy
from rairl_ray.rollout.evaluation import Evaluation, Evaluator, HeldOutEvaluator, Row
from rairl_ray.rollout.player import Played
from rairl_ray.training.pack import Pack
from rairl_ray.transitions import Transitions


class _Earnings(NamedTuple):
    """Of one episode: the learned reward's sum, and its rate from the last step on."""

    total: float
    steps: int
    afterwards: float

    def per_step(self, horizon: int) -> float:
        return (self.total + self.afterwards * (horizon - self.steps)) / horizon


class Outcome:
    def __init__(self, pack: Pack, evaluator: Evaluator | HeldOutEvaluator) -> None:
        self._pack, self._evaluator = pack, evaluator
        self._evaluated: dict[str, tuple[torch.Tensor, Evaluation]] = {}
        # The gains, with the count of updates at which they were worked out.
        self._judged: tuple[int, list[float]] | None = None

    def policy(self) -> PackPolicy:
        """With a fallback, this plays an evaluation unless the weights have had one."""
        policy = self._pack.policy()
        if not self._pack.recipe.judge:
            return policy
        worse = torch.tensor([[gain < 0] for gain in self._gains()])
        return replace(
            policy, weights=self._pack.policy("clone").weights.where(worse, policy.weights)
        )

    def rows(self) -> list[Row]:
        """Of `policy`, for each member."""
        rows = self._evaluation("average_actor").rows
        if not self._pack.recipe.judge:
            return rows
        return [
            (clone if gain < 0 else own) | {"gain_on_clone": gain}
            for own, clone, gain in zip(rows, self.of_clone().rows, self._gains(), strict=True)
        ]

    def of_clone(self) -> Evaluation:
        return self._evaluation("clone")

    def _evaluation(self, name: str) -> Evaluation:
        policy = self._pack.policy(name)
        known = (one for weights, one in self._evaluated.values() if weights.equal(policy.weights))
        evaluation = next(known, None) or self._evaluator.run(policy, bool(self._pack.recipe.judge))
        if name not in self._evaluated or self._evaluated[name][1] is not evaluation:
            self._judged = None
        self._evaluated[name] = policy.weights, evaluation
        return evaluation

    def _gains(self) -> list[float]:
        """The learned reward that the actor earns a step, less what the clone does."""
        actors, clones = (self._evaluation(name).episodes for name in ("average_actor", "clone"))
        if not self._judged or self._judged[0] != self._pack.updates:
            pairs = enumerate(zip(actors, clones, strict=True))
            gains = [self._gain(member, *sides) for member, sides in pairs]
            self._judged = self._pack.updates, gains
        return self._judged[1]

    def _gain(self, member: int, *sides: Sequence[Played]) -> float:
        horizon = max(len(episode.actions) for side in sides for episode in side)
        actor, clone = (
            np.mean([self._earnings(member, one).per_step(horizon) for one in side])
            for side in sides
        )
        return float(actor - clone)

    def _earnings(self, member: int, episode: Played) -> _Earnings:
        pack, states = self._pack, np.array(episode.observations)[None]
        codes = pack.spaces.encode(np.array(episode.actions))[None]
        ended = np.zeros_like(codes[..., :1])
        ended[0, -1] = episode.terminated
        rows = pack.transitions(states[:, :-1], states[:, 1:], codes, 0 * ended, ended)
        state, inputs = (
            {name: t if len(t) == 1 else t[member : member + 1] for name, t in tensors.items()}
            for tensors in (pack.state, pack.inputs)
        )
        assert pack.recipe.judge
        rows = Transitions._make(column.to(pack.device) for column in rows)
        rewards, absorbing = pack.recipe.judge(state, Hyperparameters(**inputs), rows)
        afterwards = absorbing[0, -1] if episode.terminated else rewards.mean()
        return _Earnings(rewards.sum().item(), len(episode.actions), afterwards.item())
