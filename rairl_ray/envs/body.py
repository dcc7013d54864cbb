"""Other dynamics for Gymnasium's MuJoCo tasks, which have no keyword for them."""

import math
from typing import Any

import gymnasium as gym

_KEYS = ("motor_scale", "mass_scale")


def is_mujoco_task(env_id: object) -> bool:
    spec = gym.registry.get(env_id) if isinstance(env_id, str) else None
    return spec is not None and str(spec.entry_point).startswith("gymnasium.envs.mujoco.")


def take_body_changes(env_id: str, config: dict[str, Any]) -> dict[str, float]:
    """Remove them from `config`. Any other environment keeps its keywords of the same names."""
    changes = {key: config.pop(key) for key in _KEYS if key in config and is_mujoco_task(env_id)}
    for key, value in changes.items():
        if (
            isinstance(value, bool)
            or not isinstance(value, int | float)
            or not 0 < value < math.inf
        ):
            raise ValueError(f"'{key}' must be a number above 0, not {value!r}.")
    return changes


def change_body(env: gym.Env[Any, Any], changes: dict[str, float]) -> None:
    if not changes:
        return
    import mujoco

    model = env.get_wrapper_attr("model")
    model.actuator_gear[:] *= changes.get("motor_scale", 1)
    model.body_mass[:] *= changes.get("mass_scale", 1)
    model.body_inertia[:] *= changes.get("mass_scale", 1)
    # The solver keeps constants that follow from the masses.
    mujoco.mj_setConst(model, mujoco.MjData(model))
