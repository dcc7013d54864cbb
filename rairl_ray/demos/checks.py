"""Numbers of the right kind, shape and size for an environment."""

import math
from typing import Any

import gymnasium as gym
import numpy as np

from rairl_ray.envs.facts import EnvFacts
from rairl_ray.errors import InputError
from rairl_ray.spaces import Spaces, choices

Range = tuple[float, float] | None

# In half-widths of the box. Unclipped Gaussian policies reach about 10.
_ABSURD_ACTION = 50
_ANT_COLUMNS = {27: "Ant-v4", 105: "Ant-v5", 111: "Ant-v2, Ant-v3, or Ant-v4 with contact forces"}
_HUMANOID_COLUMNS = {348: "Humanoid-v5", 376: "Humanoid-v4 or older"}


def numeric(role: str, values: Any, dtype: type = np.float32) -> np.ndarray:
    values = np.asarray(values)
    if values.dtype.kind not in "biuf" or values.ndim == 0:
        raise InputError(
            f"'{role}' must be an array of numbers, not {values.dtype} {values.shape}."
        )
    with np.errstate(all="ignore"):
        return values.astype(dtype, copy=False)


def check_finite(role: str, values: np.ndarray, rows: np.ndarray | None = None) -> None:
    """`rows` are the rows' numbers in the file."""
    if not (usable := np.isfinite(values)).all():
        at = tuple(np.argwhere(~usable)[0])
        row = at[0] if rows is None else rows[at[0]]
        raise InputError(f"'{role}' has {values[at]} (or no value) in row {row}.")


def one_per_row(role: str, values: np.ndarray) -> np.ndarray:
    if values.size != len(values):
        raise InputError(f"'{role}' must have one value a row, but has shape {values.shape}.")
    return values.reshape(-1)


def flags(role: str, values: Any, optional: np.ndarray) -> np.ndarray:
    """The rows in `optional` need no value."""
    numbers = one_per_row(role, numeric(role, values))
    if len(numbers) == len(optional):
        numbers = np.where(optional & np.isnan(numbers), 0, numbers)
    check_finite(role, numbers)
    if len(odd := np.flatnonzero((numbers != 0) & (numbers != 1))):
        raise InputError(f"'{role}' must be 0 or 1, but is {numbers[odd[0]]:g} in row {odd[0]}.")
    return numbers == 1


def flat_observations(role: str, values: Any, env: EnvFacts | None, drop: list[int]) -> np.ndarray:
    flat = _flatten(role, values, env.spaces.observation if env else None)
    if drop:
        if not all(-flat.shape[1] <= column < flat.shape[1] for column in drop):
            raise InputError(
                f"'demo_drop_columns' is {drop}, but there are {flat.shape[1]} columns."
            )
        flat = np.delete(flat, drop, axis=1)
    if env and flat.shape[1] != env.spaces.observation_size:
        cause = _likely_cause(flat, env)
        if isinstance(values, dict) and len(values) > 1:
            widths = ", ".join(f"{key} ({width(part)})" for key, part in values.items())
            cause = f"Its parts are {widths}: choose them in 'demo_columns', as 'obs/NAME'."
        raise InputError(
            f"'{role}' has shape {flat.shape}, but {env.name} has observations of shape "
            f"({env.spaces.observation_size},). {cause}"
        )
    return flat


def width(values: Any) -> int:
    """How many numbers a row has."""
    if isinstance(values, dict):
        return sum(map(width, values.values()))
    return math.prod(np.shape(values)[1:])


def _flatten(role: str, values: Any, space: Any) -> np.ndarray:
    if isinstance(values, dict):
        parts = space if isinstance(space, gym.spaces.Dict) else dict.fromkeys(sorted(values))
        if missing := [key for key in parts.keys() if key not in values]:  # noqa: SIM118
            raise InputError(f"'{role}' has the parts {list(values)}, but lacks {missing}.")
        flat = [_flatten(f"{role}/{key}", values[key], part) for key, part in parts.items()]
        return np.concatenate(flat, axis=1)
    array = numeric(role, values)
    if isinstance(space, gym.spaces.Discrete) and array.size == len(array):
        return (_discrete(role, array, space)[:, None] == choices(space)).astype(np.float32)
    both_shaped = isinstance(space, gym.spaces.Box) and array.ndim > 2 and len(space.shape) > 1
    if both_shaped and array.shape[1:] != space.shape:
        raise InputError(f"'{role}' has rows of shape {array.shape[1:]}, not {space.shape}.")
    return array.reshape(len(array), -1)


def _likely_cause(flat: np.ndarray, env: EnvFacts) -> str:
    columns = flat.shape[1]
    for family, versions in (("Ant", _ANT_COLUMNS), ("Humanoid", _HUMANOID_COLUMNS)):
        if env.name.startswith(family) and columns in versions:
            return f"{columns} columns are those of {versions[columns]}."
    if columns == env.spaces.observation_size + 1 and len(flat) > 2:
        change = np.diff(flat[:10_000], axis=0)
        usual = np.median(change, axis=0)
        steady = (np.isclose(change, usual, rtol=0.01, atol=0).mean(0) > 0.8) & (usual != 0)
        if steady.any():
            column = steady.argmax()
            return (
                f"Column {column} (counting from 0) is extra: it changes by the same amount at "
                f"each step, like a clock. Remove it with 'demo_drop_columns: [{column}]'."
            )
    return (
        "They probably come from another task, version or wrapper. "
        "'demo_drop_columns' removes extra columns."
    )


def shaped_actions(actions: np.ndarray, whole: bool, env: EnvFacts | None) -> np.ndarray:
    """In the environment's shape and the file's units. `whole`: the file holds integers."""
    if env is None:
        discrete = whole and actions.size == len(actions)
        return (
            actions.reshape(-1).astype(np.int64) if discrete else actions.reshape(len(actions), -1)
        )
    space = env.spaces.action
    if env.spaces.discrete and actions.size == len(actions):
        return _discrete("actions", actions, space)
    if actions[0].size != env.spaces.action_size or (env.spaces.discrete and not _one_hot(actions)):
        raise InputError(f"'actions' has shape {actions.shape}, but {env.name} takes {space}.")
    return (
        actions.argmax(-1) + space.start
        if env.spaces.discrete
        else actions.reshape(-1, *space.shape)
    )


def in_env_units(actions: np.ndarray, space: Any, recorded: Range) -> np.ndarray:
    if not recorded:
        return actions
    center, radius = (space.high + space.low) / 2, (space.high - space.low) / 2
    low, high = recorded
    return center + radius * (2 * actions - low - high) / (high - low)


def share_outside(actions: np.ndarray, spaces: Spaces, recorded: Range) -> float:
    """Values that are only rounded past a bound do not count."""
    space = spaces.action
    actions, margin = in_env_units(actions, space, recorded), 0.005 * (space.high - space.low)
    return float(((actions < space.low - margin) | (actions > space.high + margin)).mean())


def boxed_actions(
    actions: np.ndarray, env: EnvFacts | None, recorded: Range, notes: list[str]
) -> np.ndarray:
    """In the environment's units and box."""
    if env is None or env.spaces.discrete:
        return actions
    space = env.spaces.action
    actions = in_env_units(actions, space, recorded)
    if recorded:
        notes.append(
            "Rescaled actions from [{:g}, {:g}] to the environment's box.".format(*recorded)
        )
    center, radius = (space.high + space.low) / 2, (space.high - space.low) / 2
    if (absurd := np.abs(actions - center) > _ABSURD_ACTION * radius + 1e-6).any():
        at = tuple(np.argwhere(absurd)[0])
        raise InputError(
            f"'actions' has {actions[at]:g} in row {at[0]}, but {env.name} takes {space}. "
            "If they are in other units, set 'demo_action_range'."
        )
    clipped = actions.clip(space.low, space.high)
    if outside := np.count_nonzero(clipped != actions):
        share = outside / actions.size
        notes.append(f"Clipped {outside:,} action values ({share:.0%}) to the environment's box.")
    return clipped.astype(np.float32, copy=False)


def _one_hot(actions: np.ndarray) -> bool:
    return bool(np.isin(actions, (0, 1)).all() and (actions.sum(-1) == 1).all())


def _discrete(role: str, values: np.ndarray, space: Any) -> np.ndarray:
    values = values.reshape(-1)
    if len(odd := np.flatnonzero(~np.isin(values, choices(space)))):
        raise InputError(
            f"'{role}' has {values[odd[0]]:g} in row {odd[0]}, which is not in {space}."
        )
    return values.astype(np.int64)
