"""Exact regularized RL and inverse RL on finite MDPs."""

from rairl_ray.tabular.features import FeatureFit, feature_irl
from rairl_ray.tabular.mdp import FiniteMdp
from rairl_ray.tabular.solve import (
    Solution,
    evaluate_policy,
    irl_reward,
    occupancy,
    regularized_return,
    shape_reward,
    value_iteration,
)

__all__ = [
    "FeatureFit",
    "FiniteMdp",
    "Solution",
    "evaluate_policy",
    "feature_irl",
    "irl_reward",
    "occupancy",
    "regularized_return",
    "shape_reward",
    "value_iteration",
]
