"""The logistic loss of D = σ(logit). A batch holds `demo_rows` of the expert, then the agent's."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from rairl_ray.networks.distributions import Actions
from rairl_ray.transitions import row_mean


def logistic_loss(
    logit: Tensor, actions: Actions, demo_rows: int, terminated: Tensor, absorbing: Tensor | None
) -> Tensor:
    """−E_expert log D − E_agent log(1 − D).

    With an `absorbing` logit, each termination stands for one more row, in the absorbing state.
    """
    expert, agent = actions.average(softplus(-logit)), actions.average(softplus(logit))
    if absorbing is not None:
        expert = expert + terminated * softplus(-absorbing)
        agent = agent + terminated * softplus(absorbing)
    return row_mean(expert[:, :demo_rows]) + row_mean(agent[:, demo_rows:])


def interpolate_sides(values: Tensor, mixing: Tensor) -> Tensor:
    """A point between each demonstrated row and one of the agent's, for the gradient penalty."""
    rows = mixing.shape[1]
    return torch.lerp(values[:, :rows], values[:, rows : 2 * rows], mixing)


def absorbing_floor(rewards: Tensor) -> Tensor:
    """max(min r, mean r − 2 sd r): what a failure earns for ever.

    Any higher, and falling at once would beat the slow first steps of a gait. Far lower, and it
    would drown the differences between all other states.
    """
    mean = row_mean(rewards)
    low = mean - 2 * row_mean((rewards - mean).square()).sqrt()
    return torch.maximum(rewards.amin(1, keepdim=True), low)


def likeness(states: Tensor, endings: Tensor, width: Tensor) -> Tensor:
    """exp(−d² / width), for the distance d to the nearest of `endings` [1, row, feature]."""
    return torch.exp(-squared_distances(states, endings) / width)


def squared_distances(states: Tensor, endings: Tensor) -> Tensor:
    lengths = states.square().sum(-1, keepdim=True) + endings.square().sum(-1).unsqueeze(-2)
    return (lengths - 2 * states @ endings.mT).amin(-1, keepdim=True).relu()
