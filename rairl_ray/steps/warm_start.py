"""Aids that keep an actor from losing what its clone knows. A cold start has none of them."""

import torch
from torch import Tensor

from rairl_ray.engine.update import State, Update
from rairl_ray.losses.actor import action_prior_loss
from rairl_ray.networks.distributions import Distribution, Gaussian
from rairl_ray.settings import CloningOptions, EngineOptions, ImitationOptions
from rairl_ray.steps.cloning import Clone
from rairl_ray.steps.policy import PolicyWeights
from rairl_ray.steps.setup import Setup
from rairl_ray.transitions import row_mean


class WarmStart(Clone):
    def __init__(self, setup: Setup) -> None:
        self._setup, self._options = setup, setup.settings[ImitationOptions]
        self._squashed = setup.settings[CloningOptions].squashed_cloning
        self._actor = PolicyWeights(setup).actor

    def inputs(self) -> State:
        std, mean = torch.std_mean(self._setup.demos.codes.double(), 1, correction=0, keepdim=True)
        return {"demo_action_mean": mean.float(), "demo_action_std": std.float()}

    def delay_actor(self, update: Update) -> None:
        """A step before the actor's: it waits for its critics."""
        if self._options.warm_start:
            update.hp.actor_lr = update.hp.actor_lr * (update.count > update.hp.actor_delay)

    def cloning(self, update: Update, policy: Distribution) -> Tensor | float:
        """The cloning loss on the batch's demonstrated rows."""
        if not self._options.warm_start:
            return 0
        weight: Tensor = update.hp.cloning_weight
        loss = policy.cloning_loss(update.batch.codes, self._squashed)
        return weight * row_mean(loss[:, : self._setup.demo_rows])

    def action_prior(self, update: Update, policy: Distribution) -> Tensor | float:
        if not (self._options.warm_start and isinstance(policy, Gaussian)):
            return 0
        loss = action_prior_loss(policy, update.hp.demo_action_mean, update.hp.demo_action_std)
        rows = self._setup.settings[EngineOptions].train_batch_size
        return fading(update) * update.hp.action_prior * row_mean(loss[:, -rows:])

    def anchor(self, update: Update, policy: Distribution) -> Tensor | float:
        """The gap to the clone at the agent's own states, where no demonstration holds it."""
        weight = self._options.warm_start * self._setup.has_simulator * self._options.clone_anchor
        if not (weight and isinstance(policy, Gaussian)):
            return 0
        # A few rows are enough.
        rows = slice(self._setup.demo_rows, 2 * self._setup.demo_rows)
        observations = update.batch.observations[:, rows]
        clone = self._actor(update.state["clone"], observations, update.hp.sparse)
        assert isinstance(clone, Gaussian)
        gap = policy.part(rows).cloning_loss(clone.mean, self._squashed)
        return weight * fading(update) * row_mean(gap)


def fading(update: Update) -> Tensor:
    """1 at first, and then falling as 1 / updates, as the newest rows' share of the replay does."""
    settling = update.hp.settling_updates
    return torch.where(settling > 0, (settling / update.count).clamp(max=1), 1)
