"""Bregman divergences from a policy to a known expert, in the textbook form with λ = 1."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from rairl_ray.networks.distributions import Categorical, Gaussian
from rairl_ray.networks.policy import PackPolicy
from rairl_ray.regularizers import Cos, Exp, GaussianTsallis, Sin, Tsallis

# A saved policy, or an environment's `expert_probabilities`.
Expert = PackPolicy | Callable[[np.ndarray], np.ndarray]

_QS = {"divergence_q1": 1.0, "divergence_q1_5": 1.5, "divergence_q2": 2.0}
DISCRETE_MEASURES = {name: Tsallis(q) for name, q in _QS.items()} | {
    "divergence_exp": Exp(),
    "divergence_cos": Cos(),
    "divergence_sin": Sin(),
}
_UNIFORM_SHARE = 1e-3


def smoothed(probabilities: Tensor) -> Tensor:
    """With a little of the uniform policy, without which a sparse expert's KL is infinite."""
    return (1 - _UNIFORM_SHARE) * probabilities + _UNIFORM_SHARE / probabilities.shape[-1]


def divergences(policy: PackPolicy, expert: Expert, observations: np.ndarray) -> dict[str, float]:
    """Means over flat `observations` [row, feature], for a policy of one member."""
    own = policy.distribution(observations[None])
    if not isinstance(expert, PackPolicy):
        probabilities = torch.tensor(expert(observations))
    elif isinstance(known := expert.distribution(observations[None]), Categorical):
        probabilities = known.probs
    else:
        assert isinstance(own, Gaussian)
        parts = [part.double() for part in (own.mean, own.log_std, known.mean, known.log_std)]
        return {
            name: GaussianTsallis(q).divergence(*parts).mean().item() for name, q in _QS.items()
        }
    assert isinstance(own, Categorical)
    target = smoothed(probabilities.double())
    return {
        name: omega.divergence(own.probs.double(), target).mean().item()
        for name, omega in DISCRETE_MEASURES.items()
    }
