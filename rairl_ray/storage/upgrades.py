"""Bringing files of an earlier format version up to date as they are read."""

from pathlib import Path
from typing import Any

from rairl_ray.files import read_versioned

_ADVERSARIAL = ("RAIRL", "AIRL", "GAIL")
# What each version, and all before it, did without having a setting for it.
_IMPLIED: list[tuple[int, tuple[str, ...], dict[str, Any]]] = [
    (1, ("RAC", *_ADVERSARIAL), {"n_step": 1, "policy_average": 0}),
    (1, ("RAC",), {"standardize_observations": False}),
    (1, _ADVERSARIAL, {"t_clip": 1e30}),
    (2, _ADVERSARIAL, {"action_prior": 0, "settling_updates": 0}),
    (3, ("BC", *_ADVERSARIAL), {"squashed_cloning": False}),
    (3, _ADVERSARIAL, {"clone_anchor": 0}),
]


def read_upgraded(path: Path) -> dict[str, Any]:
    """A file that holds a run's config."""
    data, version = read_versioned(path)
    for last_version, algorithms, settings in _IMPLIED:
        if version <= last_version and "config" in data and data["algo"] in algorithms:
            data = data | {"config": settings | data["config"]}
    return data


def upgrade_state(arrays: dict[str, Any]) -> dict[str, Any]:
    """The actor stands in for its average before version 2, and for the clone before version 4."""
    missing = ("learner.average_actor", "learner.clone")
    return dict.fromkeys(missing, arrays["learner.actor.weights"]) | arrays
