"""Exact inverse RL for a reward that is linear in known features."""

from typing import NamedTuple

import torch
from torch import Tensor

from rairl_ray.errors import InputError
from rairl_ray.regularizers.base import Regularizer
from rairl_ray.tabular.mdp import FiniteMdp
from rairl_ray.tabular.solve import Solution, evaluate_policy, occupancy

_MAX_STEPS, _NEGLIGIBLE = 200, 1e-10


class FeatureFit(NamedTuple):
    """`weights` [feature], and an orthonormal basis [direction, feature] of what is left open.

    Along `unidentifiable`, the advantages of the actions that the expert takes stay the same.
    `regret` is by how much the expert's regularized return falls short of the best one. It is 0 if
    the features explain the expert.
    """

    weights: Tensor
    unidentifiable: Tensor
    regret: float


def feature_irl(mdp: FiniteMdp, features: Tensor, expert: Tensor, omega: Regularizer) -> FeatureFit:
    """The weights of `features` [state, action, feature] under which `expert` loses the least.

    The regret max_π J_w(π) − J_w(π_E) is convex in w, and its gradient is the difference of the
    two policies' expected features. Under Shannon this is maximum causal entropy IRL.
    """
    _check(mdp, features, expert)
    features, expert = features.to(mdp.initial), expert.to(mdp.initial)
    visits = occupancy(mdp, expert)
    weights, unidentifiable = _match_advantages(mdp, features, expert, omega, visits > _NEGLIGIBLE)

    def regret() -> Tensor:
        reward = features @ weights
        own = evaluate_policy(mdp, reward, expert, omega)
        best = _policy_iteration(mdp, reward, omega, own)
        weights.grad = torch.einsum("sa,saf->f", occupancy(mdp, best.policy) - visits, features)
        return mdp.initial @ (best.values - own.values)

    if regret() > _NEGLIGIBLE:
        tolerances = {"tolerance_grad": _NEGLIGIBLE, "tolerance_change": 1e-14}
        search = torch.optim.LBFGS([weights], 1, _MAX_STEPS, line_search_fn="strong_wolfe")
        search.param_groups[0] |= tolerances
        search.step(regret)
    return FeatureFit(weights.clone(), unidentifiable, max(float(regret()), 0.0))


def _match_advantages(
    mdp: FiniteMdp, features: Tensor, expert: Tensor, omega: Regularizer, taken: Tensor
) -> tuple[Tensor, Tensor]:
    """An optimal expert's advantages are t(s, a; π_E), and they are linear in the weights."""

    def advantages(reward: Tensor) -> Tensor:
        _, values, q_values = evaluate_policy(mdp, reward, expert, omega)
        return (q_values - values[:, None])[taken]

    constant = advantages(torch.zeros_like(expert))
    slopes = torch.stack([advantages(one) - constant for one in features.unbind(-1)], -1)
    tolerance = 1e-8 * float(features.abs().max())
    inverse = torch.linalg.pinv(slopes, atol=tolerance)
    basis = torch.linalg.svd(slopes, full_matrices=len(slopes) < slopes.shape[1]).Vh
    rank = int(torch.linalg.matrix_rank(slopes, atol=tolerance))
    return inverse @ (omega.reward(expert)[taken] - constant), basis[rank:]


def _policy_iteration(
    mdp: FiniteMdp, reward: Tensor, omega: Regularizer, solution: Solution
) -> Solution:
    """Near the optimum it takes a few steps, where value iteration takes hundreds."""
    for _ in range(_MAX_STEPS):
        before = solution.values
        solution = evaluate_policy(mdp, reward, omega.greedy(solution.q_values), omega)
        if (solution.values - before).max() <= 1e-13 * (1 + before.abs().max()):
            break
    return solution


def _check(mdp: FiniteMdp, features: Tensor, expert: Tensor) -> None:
    shape = mdp.transitions.shape[:2]
    if (
        features.ndim != 3
        or not features.numel()
        or not features.shape[:2] == expert.shape == shape
    ):
        raise InputError(
            f"Expected features [S, A, F] and an expert [S, A] with [S, A] = {list(shape)}, but "
            f"got {list(features.shape)} and {list(expert.shape)}."
        )
    sums_to_one = ((expert.sum(-1) - 1).abs() < 1e-6).all()
    if not (features.isfinite().all() and (expert >= 0).all() and sums_to_one):
        raise InputError("The features must be finite, and the expert's rows probabilities.")
