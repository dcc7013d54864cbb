"""Penalties on a Gaussian policy. Each distribution has its own improvement and cloning losses."""

from torch import Tensor

from rairl_ray.networks.distributions import STD_RANGE, Gaussian

_SATURATED_MEAN = 2.5
_USUAL_DEVIATIONS = 1.5


def saturation_loss(policy: Gaussian) -> Tensor:
    """Σ (|μ| − 2.5)₊² + (log σ's excess over its range)², where no other gradient reaches."""
    excess_mean = (policy.mean.abs() - _SATURATED_MEAN).relu()
    excess_log_std = policy.unclamped_log_std - policy.log_std
    return (excess_mean.square() + excess_log_std.square()).sum(-1, keepdim=True)


def action_prior_loss(policy: Gaussian, demo_mean: Tensor, demo_std: Tensor) -> Tensor:
    """Σ (|μ − demo_mean| / demo_std − 1.5)₊²: how far μ lies outside most demonstrated actions."""
    deviations = (policy.mean - demo_mean).abs() / demo_std.clamp(min=STD_RANGE[0])
    return (deviations - _USUAL_DEVIATIONS).relu().square().sum(-1, keepdim=True)
