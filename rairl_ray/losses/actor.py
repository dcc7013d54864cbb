"""A penalty on a Gaussian policy. Each distribution has its own improvement and cloning losses."""

from torch import Tensor

from rairl_ray.networks.distributions import Gaussian

_SATURATED_MEAN = 2.5


def saturation_loss(policy: Gaussian) -> Tensor:
    """Σ (|μ| − 2.5)₊² + (log σ's excess over its range)², where no other gradient reaches."""
    excess_mean = (policy.mean.abs() - _SATURATED_MEAN).relu()
    excess_log_std = policy.unclamped_log_std - policy.log_std
    return (excess_mean.square() + excess_log_std.square()).sum(-1, keepdim=True)
