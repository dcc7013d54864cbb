"""Behavioural cloning: the warm start, and the baseline beside every imitation result."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rairl_ray.learning.adam import Optimized
from rairl_ray.learning.networks import Actor
from rairl_ray.learning.streams import Stream, generator
from rairl_ray.learning.transitions import Transitions
from rairl_ray.settings import Settings

_BATCH = 128
# Wider networks need a smaller rate in proportion.
_LR, _LR_WIDTH = 5e-3, 128


def clone(
    actor: Actor, weights: Tensor, sparse: Tensor, demos: Transitions, members: Sequence[Settings]
) -> Tensor:
    """Fit each member's `weights` to `demos` [row, width]. A Gaussian keeps its deviation."""
    optimized = Optimized.starting_at(weights)
    steps, squashed = members[0].cloning_steps, members[0].squashed_cloning
    rngs = [generator(member.seed, Stream.CLONING) for member in members]
    peak_lr = _LR * min(1, _LR_WIDTH / max(actor.mlp.sizes[1:]))
    one = weights.new_ones(1)
    for step in range(1, steps + 1):
        rows = np.stack([rng.integers(len(demos.codes), size=_BATCH) for rng in rngs])
        picked = torch.from_numpy(rows).to(weights.device)
        leaf = optimized.leaf()
        policy = actor(leaf, demos.observations[picked], sparse)
        loss = policy.cloning_loss(demos.codes[picked], squashed).mean(1)
        lr = peak_lr * min(1, 2 - 2 * (step - 1) / steps)
        optimized.descend(loss, leaf, lr * one, step * one, clip=torch.inf * one)
    return optimized.weights
