"""One update of a whole pack: a discriminator step, then a regularized actor-critic step."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rairl_ray.learning.adam import Optimized
from rairl_ray.learning.discriminator import (
    discriminator_loss,
    learned_rewards,
    row_mean,
    with_termination,
)
from rairl_ray.learning.distributions import Actions, Distribution, Gaussian
from rairl_ray.learning.hyperparameters import Hyperparameters
from rairl_ray.learning.networks import Actor, TwinCritics
from rairl_ray.learning.reward_models import REWARD_MODELS
from rairl_ray.learning.transitions import Transitions, join_steps
from rairl_ray.settings import Settings
from rairl_ray.spaces import Spaces

_ABSORBING_AVERAGE_RATE = 0.01
_LEAST_REWARD_RATE = 0.03
# In the order of the update, so that the first one that is not finite is the cause of the rest.
METRICS = (
    "discriminator_loss",
    "discriminator_slope",
    "discriminator_on_expert",
    "discriminator_on_agent",
    "reward_mean",
    "regularizer_mean",
    "critic_loss",
    "q_mean",
    "actor_loss",
)


class State(NamedTuple):
    """All that training changes."""

    actor: Optimized
    critics: Optimized
    reward: Optimized
    target_critics: Tensor
    clone: Tensor
    absorbing_reward: Tensor
    step: Tensor


class Draw(NamedTuple):
    """All that is random in an update.

    Rows are [step, member, row, width]: the batch, then the rows that were stored after its own.
    """

    demo_rows: Tensor
    replay_rows: Tensor
    noise: Tensor
    mixing: Tensor


class Update:
    def __init__(self, spaces: Spaces, settings: Settings, dtype: torch.dtype) -> None:
        self.spaces, self.settings = spaces, settings
        self.actor = Actor(spaces, settings.actor_hidden, dtype)
        self.critics = TwinCritics(
            spaces, settings.critic_hidden, settings.critic_layer_norm, dtype
        )
        kind = settings.reward_model
        self.reward_model = REWARD_MODELS[kind](spaces, settings, dtype) if kind else None
        self.metrics = [m for m in METRICS if kind or not m.startswith("discriminator")]
        # Expectations over discrete actions are exact, and need no noise.
        self.noises = 0 if spaces.discrete else 2 + settings.fresh_negatives
        self._critic_rows = slice(-settings.train_batch_size, None)

    def __call__(self, state: State, hp: Hyperparameters, draw: Draw) -> Tensor:
        """Change `state` in place, and return `self.metrics` as [member, metric]."""
        state.step.add_(1)
        decay = (2 - 2 * state.step / hp.decay_updates).clamp(0.01, 1)
        schedule = {"step": state.step, "clip": hp.grad_clip}
        rows = torch.cat([draw.demo_rows, draw.replay_rows], 2).transpose(0, 1)
        steps = Transitions.from_rows(rows.flatten(1, 2), self.spaces.observation_size)
        batch = steps.part(slice(rows.shape[2]))
        omega = hp.regularizer(self.settings.regularizer, self.spaces.discrete)
        actor_noise, next_noise, negative_noise = (
            draw.noise[:, index] if index < self.noises else draw.noise for index in range(3)
        )
        actor = state.actor.leaf()
        policy = self.actor(actor, batch.observations, hp.sparse)
        metrics: dict[str, Tensor] = {}

        if model := self.reward_model:
            reward = state.reward.leaf()
            loss, metrics = discriminator_loss(
                model, reward, batch, policy, omega, hp, negative_noise, draw.mixing
            )
            rate = decay * hp.reward_lr * _unsettled(state, hp).clamp(min=_LEAST_REWARD_RATE)
            state.reward.descend(loss, reward, rate, **schedule)
            rewards, absorbing = learned_rewards(model, state.reward.weights, steps, hp)
            state.absorbing_reward.lerp_(absorbing, (1 / state.step).clamp(_ABSORBING_AVERAGE_RATE))
            rewards = with_termination(rewards, steps.terminated, absorbing, hp.gamma)
            steps = steps._replace(rewards=rewards)

        critics = state.critics.leaf()
        loss, q_mean = self._critic_loss(critics, state, steps, omega, hp, next_noise)
        state.critics.descend(loss, critics, decay * hp.critic_lr, **schedule)
        state.target_critics.lerp_(state.critics.weights, hp.tau[:, 0])
        metrics |= {"critic_loss": loss, "q_mean": q_mean, "reward_mean": row_mean(steps.rewards)}

        loss = self._actor_loss(policy, state, batch, omega, hp, actor_noise)
        metrics |= {"actor_loss": loss, "regularizer_mean": row_mean(policy.penalty(omega))}
        lr = decay * hp.actor_lr * (state.step > hp.actor_delay)
        state.actor.descend(loss, actor, lr, **schedule)
        return torch.cat([metrics[name].detach()[:, 0] for name in self.metrics], -1)

    def _critic_loss(
        self,
        critics: Tensor,
        state: State,
        steps: Transitions,
        omega: Any,
        hp: Hyperparameters,
        noise: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """The squared error against r + γ (E Q(s', a') − Ω(π(·|s')))."""
        parts = [step.part(self._critic_rows) for step in steps.chunk(self.settings.n_step)]
        batch, discount, skipped = join_steps(parts, hp.gamma)
        next_policy = self.actor(state.actor.weights, batch.next_observations, hp.sparse)
        next_actions = next_policy.actions(noise[..., self._critic_rows, :])
        next_q = self.critics.pessimistic(
            state.target_critics, batch.next_observations, next_actions
        )
        next_penalty = next_policy.penalty(omega).clamp(max=hp.value_clip)
        next_value = next_actions.average(next_q) - next_penalty
        # The last state's Ω stands in for that of the states on the way.
        target = batch.rewards - skipped * next_penalty + discount * next_value

        taken = Actions(batch.codes, self.spaces.discrete)
        q = taken.average(self.critics(critics, batch.observations, taken))
        return row_mean((q - target).square().sum(0)), row_mean(q[0])

    def _actor_loss(
        self,
        policy: Distribution,
        state: State,
        batch: Transitions,
        omega: Any,
        hp: Hyperparameters,
        noise: Tensor,
    ) -> Tensor:
        """Ω(π(·|s)) − E Q(s, a), and the terms that keep it well behaved."""
        q = partial(self.critics.in_turns, state.critics.weights, batch.observations)
        per_row = policy.improvement_loss(omega, q, noise)
        per_row = per_row + hp.saturation_penalty * policy.saturation()
        if self.reward_model and isinstance(policy, Gaussian):
            weight = hp.action_prior * _unsettled(state, hp)
            per_row = per_row + weight * policy.straying(hp.action_mean, hp.action_std)
        loss = row_mean(per_row[:, self._critic_rows])
        if self.reward_model:
            cloning = policy.cloning_loss(batch.codes, self.settings.squashed_cloning)
            loss = loss + hp.cloning_weight * row_mean(cloning[:, : self.settings.demo_rows])
        if self.settings.warm_start and self.settings.clone_anchor and isinstance(policy, Gaussian):
            weight = self.settings.clone_anchor * _unsettled(state, hp)
            loss = loss + weight * self._gap_to_clone(policy, state, batch, hp)
        return loss

    def _gap_to_clone(
        self, policy: Gaussian, state: State, batch: Transitions, hp: Hyperparameters
    ) -> Tensor:
        """At the agent's own states, where no demonstration holds it. A few rows are enough."""
        rows = slice(self.settings.demo_rows, 2 * self.settings.demo_rows)
        clone = self.actor(state.clone, batch.observations[:, rows], hp.sparse)
        assert isinstance(clone, Gaussian)
        own = replace(policy, mean=policy.mean[:, rows])
        return row_mean(own.cloning_loss(clone.mean, self.settings.squashed_cloning))


def _unsettled(state: State, hp: Hyperparameters) -> Tensor:
    """1 at first, and then falling as 1 / step, as the newest rows' share of the replay does."""
    return (hp.settling_updates / state.step).clamp(max=1)
