"""The critics' targets."""

from typing import NamedTuple

import torch
from torch import Tensor

from rairl_ray.transitions import Transitions


class Span(NamedTuple):
    """Up to n steps of one episode as one transition, whose reward is Σᵢ γⁱ rᵢ.

    `discount` is γⁿ, or 0 if the last state is terminal. `passed` is Σᵢ γⁱ of the states between.
    """

    joined: Transitions
    discount: Tensor
    passed: Tensor


def join_steps(steps: list[Transitions], continues: list[Tensor], gamma: Tensor) -> Span:
    """`continues` says of each step but the first whether it is still of the same episode."""
    joined, *later = steps
    discount = gamma * (1 - joined.terminated)
    passed = torch.zeros_like(discount)
    for step, going in zip(later, continues, strict=True):
        joined = joined._replace(
            next_observations=torch.where(going, step.next_observations, joined.next_observations),
            rewards=joined.rewards + going * discount * step.rewards,
            terminated=torch.where(going, step.terminated, joined.terminated),
        )
        passed = passed + going * discount
        discount = torch.where(going, discount * gamma * (1 - step.terminated), discount)
    return Span(joined, discount, passed)


def regularized_target(span: Span, next_q: Tensor, next_penalty: Tensor) -> Tensor:
    """r + γ (E Q(s', a') − Ω(π(·|s'))). The last state's Ω stands in for those on the way."""
    next_value = next_q - next_penalty
    return span.joined.rewards - span.passed * next_penalty + span.discount * next_value


def with_termination(
    rewards: Tensor, terminated: Tensor, absorbing: Tensor, gamma: Tensor
) -> Tensor:
    """r + γ r_abs / (1 − γ) at a termination: the value of the absorbing state for ever after."""
    return rewards + terminated * gamma * absorbing / (1 - gamma)
