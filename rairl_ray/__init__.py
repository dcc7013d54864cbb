"""Regularized adversarial inverse reinforcement learning on RLlib and Ray Tune.

Each name is imported on first use, so that `Trainer` needs no Ray, and reading results no torch.
"""

import importlib
from typing import Any

import rairl_ray.envs  # noqa: F401 (registers the environments)

_ALGORITHMS = ("RAIRL", "RAC", "AIRL", "GAIL", "BC", "SQIL", "IQLearn")
_HOMES = {
    **dict.fromkeys(_ALGORITHMS, "rllib.algorithms"),
    **{f"{name}Config": "rllib.algorithms" for name in _ALGORITHMS},
    "Trainer": "training.trainer",
    "Demonstrations": "demos",
    "load_demos": "demos",
    "record_demos": "demos",
    "load_policy": "storage.models",
    "load_reward": "storage.models",
    "load_results": "analysis.results",
    "LearnedReward": "reward_wrapper",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
