"""Regularized actor-critic (Yang et al. 2019), on whatever rewards the update's window holds."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from rairl_ray.engine.update import State, Update
from rairl_ray.losses.actor import saturation_loss
from rairl_ray.losses.critic import join_steps, regularized_target
from rairl_ray.networks.critics import TwinCritics
from rairl_ray.networks.distributions import Actions, Categorical, Distribution, Gaussian
from rairl_ray.regularizers import Regularizer
from rairl_ray.settings import CriticOptions, EngineOptions, PolicyOptions
from rairl_ray.steps.policy import PolicyWeights
from rairl_ray.steps.setup import Setup
from rairl_ray.streams import Stream
from rairl_ray.transitions import Transitions, row_mean

# One more term of the actor's loss, from π(·|s) on the batch. 0 where it does not apply.
Aid = Callable[[Update, Distribution], Tensor | float]
# From Ω and the discrete actions' values on the batch, those that the actor is to follow.
Guide = Callable[[Update, Regularizer, Tensor], Tensor]


class ActorCritic(PolicyWeights):
    def __init__(self, setup: Setup, aids: Sequence[Aid] = (), guide: Guide | None = None) -> None:
        super().__init__(setup)
        options = setup.settings[CriticOptions]
        self.critics = TwinCritics(
            setup.spaces, options.critic_hidden, options.critic_layer_norm, setup.dtype
        )
        self._aids, self._n_step = (self.saturation, *aids), options.n_step
        self._guide = guide if setup.spaces.discrete else None
        self._rows = slice(-setup.settings[EngineOptions].train_batch_size, None)
        self.noises = ("action", "critic_target")

    def initial_state(self, state: State) -> State:
        rngs = self.setup.generators(Stream.CRITIC)
        weights = torch.stack([self.critics.initial_weights(rng) for rng in rngs])
        return super().initial_state(state) | {
            "critics.weights": weights,
            "target_critics": weights,
        }

    def omega(self, update: Update) -> Any:
        name = self.setup.settings[PolicyOptions].regularizer
        return update.hp.omega(name, self.setup.spaces.discrete)

    def update_critics(self, update: Update) -> None:
        """Lower (Q(s, a) − target)²."""
        batch, target = self.target(update)
        q = self.q_values(update, batch.observations, self.taken(batch))
        update.metrics["reward_mean"] = row_mean(update.window.rewards)
        self.descend_critics(update, row_mean((q - target).square().sum(0)), q)

    def update_actor(self, update: Update) -> None:
        """Lower Ω(π(·|s)) − E Q(s, a), plus the aids."""
        policy, omega = self.on_batch(update), self.omega(update)
        weights, observations = update.state["critics.weights"], update.batch.observations

        def q(actions: Actions) -> Tensor:
            values = self.critics.alternating(weights, observations, actions)
            return self._guide(update, omega, values) if self._guide else values

        loss = self.mean(policy.improvement_loss(omega, q, update.noise["action"]))
        for aid in self._aids:
            loss = loss + aid(update, policy)
        update.metrics |= {"regularizer_mean": row_mean(policy.penalty(omega)), "actor_loss": loss}
        update.descend("actor", loss, update.hp.actor_lr)

    def saturation(self, update: Update, policy: Distribution) -> Tensor | float:
        if not isinstance(policy, Gaussian):
            return 0
        weight: Tensor = update.hp.saturation_penalty
        return weight * self.mean(saturation_loss(policy))

    def target(self, update: Update) -> tuple[Transitions, Tensor]:
        """The critics' rows, and r + γ (E Q(s', a') − Ω(π(·|s'))) by the lower target critic."""
        hp, state = update.hp, update.state
        steps = [step.part(self._rows) for step in update.window.chunk(self._n_step)]
        span = join_steps(steps, list(update.continues[:, :, self._rows]), hp.gamma)
        successors = span.joined.next_observations
        policy = self.actor(state["actor.weights"], successors, hp.sparse)
        actions = policy.actions(update.noise["critic_target"][:, self._rows])
        q = actions.average(self.critics.pessimistic(state["target_critics"], successors, actions))
        penalty = policy.penalty(self.omega(update)).clamp(max=hp.value_clip)
        return span.joined, regularized_target(span, q, penalty)

    def taken(self, batch: Transitions) -> Actions:
        return Actions(batch.codes, self.setup.spaces.discrete)

    def q_values(self, update: Update, observations: Tensor, actions: Actions) -> Tensor:
        """[twin, member, row, 1], with gradients for the critics alone."""
        fixed = actions._replace(code=actions.code.detach())
        return fixed.average(self.critics(update.trainable("critics"), observations, fixed))

    def state_values(self, update: Update) -> Tensor:
        """V(s) = E Q(s, a) − Ω(π(·|s)) on the batch, like `q_values`.

        Among discrete actions each twin's best policy is at hand, and spares V the actor's lag.
        """
        policy, omega = self.on_batch(update), self.omega(update)
        actions = policy.actions(update.noise["action"])
        fixed = actions._replace(code=actions.code.detach())
        values = self.critics(update.trainable("critics"), update.batch.observations, fixed)
        if isinstance(policy, Categorical):
            policy = policy.improved(omega, values.detach())
            fixed = policy.actions(update.noise["action"])
        return fixed.average(values) - policy.penalty(omega).detach()

    def descend_critics(self, update: Update, loss: Tensor, q: Tensor) -> None:
        update.descend("critics", loss, update.hp.critic_lr)
        update.state["target_critics"].lerp_(update.state["critics.weights"], update.hp.tau[:, 0])
        update.metrics |= {"critic_loss": loss, "q_mean": row_mean(q[0])}

    def mean(self, values: Tensor) -> Tensor:
        """Over the rows that the actor and the critics learn from."""
        return row_mean(values[:, self._rows])
