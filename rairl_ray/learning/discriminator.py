"""The logistic loss of D = σ(r − t), and the rewards that the critics then learn from.

A batch holds `settings.demo_rows` demonstrated rows, then replayed ones.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import softplus

from rairl_ray.learning.distributions import Actions, Distribution
from rairl_ray.learning.hyperparameters import Hyperparameters
from rairl_ray.learning.reward_models import RewardModel
from rairl_ray.learning.transitions import Transitions


def row_mean(values: Tensor) -> Tensor:
    return values.mean(1, keepdim=True)


def discriminator_loss(
    model: RewardModel,
    weights: Tensor,
    batch: Transitions,
    policy: Distribution,
    omega: Any,
    hp: Hyperparameters,
    noise: Tensor,
    mixing: Tensor,
) -> tuple[Tensor, dict[str, Tensor]]:
    settings, parts = model.settings, model.split(weights)
    expert, agent = slice(settings.demo_rows), slice(settings.demo_rows, None)
    if settings.fresh_negatives:
        fresh = policy.actions(noise).code.detach()
        batch = batch._replace(codes=torch.cat([batch.codes[:, expert], fresh[:, agent]], 1))
    actions = model.actions(batch)
    score, density = model.score(parts, batch, hp)
    # A narrow Gaussian's t at old actions is so low that r would have to follow it, not the expert.
    lowest = -hp.t_clip * hp.k * hp.reg_weight
    logit = model.logit(score, policy.reward(omega, actions).detach().maximum(lowest))

    expert_loss, agent_loss = actions.average(softplus(-logit)), actions.average(softplus(logit))
    if settings.absorbing_state:
        # Each termination stands for one more row, in the absorbing state, where t = 0.
        absorbing = model.absorbing_score(parts)
        expert_loss = expert_loss + batch.terminated * softplus(-absorbing)
        agent_loss = agent_loss + batch.terminated * softplus(absorbing)
    logistic = row_mean(expert_loss[:, expert]) + row_mean(agent_loss[:, agent])

    slope = row_mean(model.squared_slope(parts, *_between_sides(batch, actions, mixing)))
    loss = logistic + hp.gradient_penalty * slope
    if density is not None:
        loss = loss + hp.density_weight * row_mean(density.likelihood_loss(batch.codes)[:, expert])
    belief = actions.average(logit.sigmoid())
    return loss, {
        "discriminator_loss": logistic,
        "discriminator_slope": slope,
        "discriminator_on_expert": row_mean(belief[:, expert]),
        "discriminator_on_agent": row_mean(belief[:, agent]),
    }


def row_rewards(
    model: RewardModel, parts: dict[str, Tensor], batch: Transitions, hp: Hyperparameters
) -> Tensor:
    rewards = model.reward(model.actions(batch).average(model.score(parts, batch, hp)[0]))
    return rewards.clamp(-hp.value_clip, hp.value_clip)


def learned_rewards(
    model: RewardModel, weights: Tensor, batch: Transitions, hp: Hyperparameters
) -> tuple[Tensor, Tensor]:
    """The reward of each row, and that of a step in the absorbing state."""
    parts = model.split(weights)
    rewards = row_rewards(model, parts, batch, hp)
    if not model.settings.absorbing_state:
        return rewards, torch.zeros_like(hp.gamma)
    # An expert that never terminates drives this score down without end, which would drown
    # the difference between all other states.
    mean = row_mean(rewards)
    low = mean - row_mean((rewards - mean).square()).sqrt()
    floor = torch.maximum(rewards.amin(1, keepdim=True), low)
    return rewards, torch.maximum(model.reward(model.absorbing_score(parts)), floor)


def with_termination(
    rewards: Tensor, terminated: Tensor, absorbing: Tensor, gamma: Tensor
) -> Tensor:
    """Add the value of staying in the absorbing state for ever."""
    return rewards + terminated * gamma * absorbing / (1 - gamma)


def _between_sides(batch: Transitions, actions: Actions, mixing: Tensor) -> tuple[Tensor, Tensor]:
    rows = mixing.shape[1]
    inputs, weights = (
        torch.lerp(values[:, :rows], values[:, rows : 2 * rows], mixing)
        for values in (actions.inputs(batch.observations), actions.weights)
    )
    return inputs, weights
