"""Arrays with two leading axes: [episode, step], or [step, env] from a vector environment."""

from typing import Any

import gymnasium as gym
import numpy as np

from rairl_ray.demos.recording import Recording, first_array, map_arrays
from rairl_ray.envs.facts import EnvFacts
from rairl_ray.errors import InputError

_COMPARED = 2_000_000


def unstack(recording: Recording, env: EnvFacts | None) -> None:
    """They become rows."""
    columns = recording.columns
    observations, actions = first_array(columns["observations"]), columns["actions"]
    if recording.lengths is not None or not _is_stacked(columns["observations"], actions, env):
        return
    extra = tuple(np.subtract(observations.shape[:2], actions.shape[:2]))
    if extra not in ((0, 0), (0, 1), (1, 0)):
        return
    lengths = columns.pop("lengths", None)
    columns = {role: a for role, a in columns.items() if np.ndim(first_array(a)) > 1}
    if extra == (1, 0) or (extra == (0, 0) and lengths is None and _time_is_first(columns)):
        columns = map_arrays(lambda array: array.swapaxes(0, 1), columns)
        recording.side_by_side = True
        recording.notes.append(
            f"Read the arrays as [step, env], from {actions.shape[1]} environments."
        )
    count, steps = columns["actions"].shape[:2]
    if steps > 1:
        recording.lengths = np.full(count, steps)
    if lengths is not None:
        if np.shape(lengths) != (count,) or lengths.max() > steps:
            raise InputError(f"'lengths' does not fit {count:,} episodes of {steps:,} rows.")
        columns["padding"] = np.arange(steps) >= lengths[:, None]
    recording.columns = map_arrays(lambda array: array.reshape(-1, *array.shape[2:]), columns)


def _is_stacked(observations: Any, actions: Any, env: EnvFacts | None) -> bool:
    space: Any = env.spaces.observation if env else None
    while isinstance(observations, dict):
        key = next((k for k in getattr(space, "spaces", ()) if k in observations), None)
        if key is None:
            return False
        observations, space = observations[key], space[key]
    if np.ndim(actions) < 2:
        return False
    if isinstance(space, gym.spaces.Discrete) and np.ndim(observations) == 2:
        # One-hot rows have two axes as well.
        return bool(observations.shape[1] > 1 and observations.max() > 1)
    return np.ndim(observations) == 2 + len((space.shape if space else None) or (0,))


def _time_is_first(columns: dict[str, Any]) -> bool:
    shape = columns["actions"].shape[:2]
    if min(shape) == 1:
        return False
    observations = first_array(columns["observations"]).reshape(*shape, -1)
    kept = slice(_COMPARED // (shape[0] * shape[1]) + 1)
    observations = np.nan_to_num(observations[..., kept].astype(np.float32))
    if "next_observations" in columns:
        following = first_array(columns["next_observations"]).reshape(*shape, -1)[..., kept]
        down = (following[:-1] == observations[1:]).all(-1).mean()
        across = (following[:, :-1] == observations[:, 1:]).all(-1).mean()
        if max(down, across) > 0:
            return bool(down > across)
    observations /= observations.std((0, 1)) + 1e-9
    (down, further_down), (across, further_across) = (
        (_distance(rows, 1), _distance(rows, min(4, len(rows) - 1)))
        for rows in (observations, observations.swapaxes(0, 1))
    )
    # Episodes can be alike too, but only in time do rows get less alike the further apart they are.
    unordered = shape[1] < 8 or further_across < 1.5 * across
    return down < across and further_down > 1.3 * down and unordered


def _distance(rows: np.ndarray, lag: int) -> float:
    return float(np.abs(rows[lag:] - rows[:-lag]).mean())
