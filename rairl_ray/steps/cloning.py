"""Behavioural cloning: the warm start, and the baseline beside every imitation result."""

import numpy as np
import torch
from torch import Tensor

from rairl_ray.engine.adam import Optimized
from rairl_ray.engine.update import Part, State
from rairl_ray.networks.actor import Actor
from rairl_ray.settings import CloningOptions
from rairl_ray.steps.policy import PolicyWeights
from rairl_ray.steps.setup import Setup
from rairl_ray.streams import Stream

_BATCH, _LEAST_SPREAD = 128, 1e-4
# Wider networks need a smaller rate in proportion.
_LR, _LR_WIDTH = 5e-3, 128


class Clone(Part):
    """Keeps the clone's weights."""

    def initial_state(self, state: State) -> State:
        return {"clone": state["actor.weights"]}


def clone_demos(setup: Setup) -> Tensor:
    """Each member's weights, fitted to the demonstrated actions. A Gaussian keeps its deviation.

    Data that barely varies is magnified for the fit. Adam's steps would otherwise drown it, and
    leave a dead network that gives the mean action everywhere.
    """
    policy, demos = PolicyWeights(setup), setup.demos
    weights, sparse = (t.to(demos.codes.device) for t in (policy.initial_weights(), policy.sparse))
    mean = demos.codes.mean(1, keepdim=True)
    input_size = _size(demos.observations.std(1, correction=0).max())
    action_size = 1.0 if setup.spaces.discrete else _size((demos.codes - mean).abs().max())
    codes = mean.lerp(demos.codes, 1 / action_size)
    weights = fit_actions(setup, policy.actor, weights, sparse, codes, input_size)
    (first, _), *_, (last, bias) = policy.actor.mlp.layers(weights)
    first /= input_size
    means = slice(setup.spaces.action_size)
    last[..., means] *= action_size
    bias[..., means] = mean.lerp(bias[..., means], action_size)
    return weights


def _size(spread: Tensor) -> float:
    """At most 1, and 1 for data that does not vary at all."""
    return min(spread.item(), 1.0) if spread > _LEAST_SPREAD else 1.0


def fit_actions(
    setup: Setup, actor: Actor, weights: Tensor, sparse: Tensor, codes: Tensor, unit: float = 1.0
) -> Tensor:
    """Fit `codes` [1 or member, row, width] at the demonstrated states, measured in `unit`."""
    options, rngs = setup.settings[CloningOptions], setup.generators(Stream.CLONING)
    optimized, observations = Optimized.starting_at(weights), setup.demos.observations[0]
    peak_lr = _LR * min(1, _LR_WIDTH / max(actor.mlp.sizes[1:]))
    one, steps = weights.new_ones(1), options.cloning_steps
    owners = torch.arange(len(codes), device=weights.device).unsqueeze(1)
    for step in range(1, steps + 1):
        rows = np.stack([rng.integers(len(observations), size=_BATCH) for rng in rngs])
        picked = torch.from_numpy(rows).to(weights.device)
        leaf = optimized.leaf()
        policy = actor(leaf, observations[picked] / unit, sparse)
        loss = policy.cloning_loss(codes[owners, picked], options.squashed_cloning).mean(1)
        lr = peak_lr * min(1, 2 - 2 * (step - 1) / steps)
        optimized.descend(loss, leaf, lr * one, step * one, clip=torch.inf * one)
        shrink_inputs(actor.mlp.layers(optimized.weights)[0][0], lr * options.cloning_sparsity)
    return optimized.weights


def shrink_inputs(matrix: Tensor, by: float) -> None:
    """The group lasso's step, in place. It drops inputs that only tell the episodes apart."""
    norms = torch.linalg.vector_norm(matrix, dim=-1, keepdim=True)
    matrix.mul_((1 - by / norms.clamp(min=1e-12)).relu())
