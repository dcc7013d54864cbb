"""Solutions of a regularized MDP, which maximises E Σ γⁱ (r(sᵢ, aᵢ) − Ω(π(·|sᵢ)))."""

from typing import NamedTuple

import torch
from torch import Tensor

from rairl_ray.errors import InputError
from rairl_ray.regularizers.base import Regularizer, expectation
from rairl_ray.tabular.mdp import FiniteMdp


class Solution(NamedTuple):
    policy: Tensor
    values: Tensor
    q_values: Tensor


def value_iteration(
    mdp: FiniteMdp, reward: Tensor, omega: Regularizer, tolerance: float = 1e-13
) -> Solution:
    """Apply V ← Ω*(r + γ P V) until V settles. The values returned are the policy's exact ones."""
    if not reward.amax(-1).isfinite().all():
        raise InputError("Each state needs a finite reward, and none may be NaN or +inf.")
    values = torch.zeros_like(mdp.initial)
    previous_change = torch.inf
    while True:
        updated = omega.conjugate(reward + mdp.lookahead(values))
        change, values = float((updated - values).abs().max()), updated
        # The map contracts, so a change that stops shrinking is rounding.
        if change <= tolerance or change >= previous_change:
            break
        previous_change = change
    policy = omega.greedy(reward + mdp.lookahead(values))
    return evaluate_policy(mdp, reward, policy, omega)


def evaluate_policy(mdp: FiniteMdp, reward: Tensor, policy: Tensor, omega: Regularizer) -> Solution:
    gain = expectation(policy, reward) - omega.value(policy)
    values = torch.linalg.solve(_flow(mdp, policy), gain)
    return Solution(policy, values, reward + mdp.lookahead(values))


def regularized_return(
    mdp: FiniteMdp, reward: Tensor, policy: Tensor, omega: Regularizer
) -> Tensor:
    return mdp.initial @ evaluate_policy(mdp, reward, policy, omega).values


def occupancy(mdp: FiniteMdp, policy: Tensor) -> Tensor:
    """The discounted count of visits to each state and action, E Σ γⁱ [sᵢ = s, aᵢ = a]."""
    return torch.linalg.solve(_flow(mdp, policy).T, mdp.initial).unsqueeze(-1) * policy


def irl_reward(expert: Tensor, omega: Regularizer) -> Tensor:
    """t(s, a; π_E), under which the expert is optimal whatever the dynamics."""
    return omega.reward(expert)


def shape_reward(mdp: FiniteMdp, reward: Tensor, potential: Tensor) -> Tensor:
    """r + γ E Φ(s') − Φ(s), which has the same optimal policy."""
    return reward + mdp.lookahead(potential) - potential.unsqueeze(-1)


def _flow(mdp: FiniteMdp, policy: Tensor) -> Tensor:
    """I − γ P_π."""
    moves = torch.einsum("sa,sat->st", policy, mdp.transitions)
    return torch.eye(len(moves), dtype=moves.dtype, device=moves.device) - mdp.gamma * moves
