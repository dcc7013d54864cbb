"""Aids that keep an actor from losing what its clone knows. A cold start has none of them."""

from torch import Tensor

from rairl_ray.engine.update import State, Update
from rairl_ray.hyperparameters import by_member
from rairl_ray.networks.distributions import Categorical, Distribution, Gaussian
from rairl_ray.regularizers import Regularizer
from rairl_ray.settings import CloningOptions, ImitationOptions
from rairl_ray.steps.actor_critic import ActorCritic
from rairl_ray.steps.cloning import Clone
from rairl_ray.steps.policy import PolicyWeights
from rairl_ray.steps.setup import Setup
from rairl_ray.transitions import row_mean

# More rows make a clone little better, and a poor one must still be repaired.
_MOST_CLONE_ROWS, _ROWS_BEFORE_UPDATES = 2000, 1000
# An action that the clone never takes stays within reach.
_LEAST_PROBABILITY = 0.003


class WarmStart(Clone):
    def __init__(self, setup: Setup) -> None:
        self._setup, self._options = setup, setup.settings[ImitationOptions]
        self._squashed = setup.settings[CloningOptions].squashed_cloning
        self._actor = PolicyWeights(setup).actor
        self._anchored = self._options.warm_start and setup.has_simulator

    def inputs(self) -> State:
        return {"clone_rows": by_member([min(self._setup.demos.codes.shape[1], _MOST_CLONE_ROWS)])}

    def agent(self) -> ActorCritic:
        """One that has these aids."""
        return ActorCritic(self._setup, [self.cloning, self.anchor], self.anchor_values)

    def pace_actor(self, update: Update) -> None:
        """A step before the actor's. It waits for its critics, and is slow while it is held tight.

        Adam's steps have the same size under any loss, and would shake it off a good clone.
        """
        if self._options.warm_start:
            moving = update.count > update.hp.actor_delay
            update.hp.actor_lr = update.hp.actor_lr * moving / (1 + self._anchoring(update) / 2)

    def cloning(self, update: Update, policy: Distribution) -> Tensor | float:
        """The cloning loss on the batch's demonstrated rows."""
        if not self._options.warm_start:
            return 0
        weight: Tensor = update.hp.cloning_weight
        loss = policy.cloning_loss(update.batch.codes, self._squashed)
        return weight * row_mean(loss[:, : self._setup.demo_rows])

    def anchor(self, update: Update, policy: Distribution) -> Tensor | float:
        """The gap to the clone at the agent's own states, where no demonstration holds it."""
        if not (self._anchored and isinstance(policy, Gaussian)):
            return 0
        # A few rows are enough.
        rows = slice(self._setup.demo_rows, 2 * self._setup.demo_rows)
        observations = update.batch.observations[:, rows]
        clone = self._actor(update.state["clone"], observations, update.hp.sparse)
        assert isinstance(clone, Gaussian)
        gap = policy.part(rows).cloning_loss(clone.mean, self._squashed)
        return self._anchoring(update) * row_mean(gap)

    def anchor_values(self, update: Update, omega: Regularizer, values: Tensor) -> Tensor:
        """The anchor for discrete actions: values whose best policy also pays β/λ D(π‖clone)."""
        if not self._anchored:
            return values
        clone = self._actor(update.state["clone"], update.batch.observations, update.hp.sparse)
        assert isinstance(clone, Categorical)
        weight = self._anchoring(update)
        reward = omega.reward(clone.probs + _LEAST_PROBABILITY)
        return values.lerp(reward, weight / (omega.weight + weight))

    def _anchoring(self, update: Update) -> Tensor:
        """β: the clone counts for as much as its share of all the rows that have been seen."""
        weight: Tensor = self._anchored * update.hp.clone_anchor
        return weight * update.hp.clone_rows / (update.count + _ROWS_BEFORE_UPDATES)
