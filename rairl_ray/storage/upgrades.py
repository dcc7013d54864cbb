"""Bringing files of an earlier format version up to date as it is read."""

from typing import Any

# What version 1 did without having a setting for it.
_ACTOR_CRITIC = {"n_step": 1, "policy_average": 0}
_ADVERSARIAL = _ACTOR_CRITIC | {"t_clip": 1e30}
_IMPLIED_BY_VERSION_1: dict[str, dict[str, Any]] = {
    "RAC": _ACTOR_CRITIC | {"standardize_observations": False},
    "RAIRL": _ADVERSARIAL,
    "AIRL": _ADVERSARIAL,
    "GAIL": _ADVERSARIAL,
    "BC": {},
}


def upgrade(data: dict[str, Any], version: int) -> dict[str, Any]:
    if version == 1 and "config" in data:
        return data | {"config": _IMPLIED_BY_VERSION_1[data["algo"]] | data["config"]}
    return data


def upgrade_state(arrays: dict[str, Any]) -> dict[str, Any]:
    """Version 1 has no average of the actor."""
    return {"learner.average_actor": arrays["learner.actor.weights"]} | arrays
