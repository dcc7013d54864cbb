"""Putting an environment into the state that an observation shows.

Gymnasium has no call for that. But the state is usually a few attributes, or MuJoCo's positions
and velocities, and play shows how each follows from the observation.
"""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

_MAX_NUMBERS = 1000
Formula = Callable[[np.ndarray], Any]


class State:
    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self._env: Any = env.unwrapped
        self._seen: dict[str, list[np.ndarray | None]] = {}
        self._formulas: dict[str, dict[int, Formula]] = {}
        self._whole: set[str] = set()

    def watch(self) -> None:
        """Call it before each step of play."""
        if not self._seen:
            names = [*vars(self._env), "qpos", "qvel"]
            self._seen = {name: [] for name in names if self._read(name) is not None}
        for name, seen in self._seen.items():
            seen.append(self._read(name))

    def learn(self, observations: np.ndarray) -> None:
        for name, seen in self._seen.items():
            if any(one is None or one.shape != getattr(seen[0], "shape", None) for one in seen):
                continue
            values = np.array(seen).reshape(len(seen), -1)
            varying = np.flatnonzero(np.ptp(values, axis=0) > 0).tolist()
            found = {at: f for at in varying if (f := _formula(values[:, at], observations))}
            if found:
                self._formulas[name] = found
            if (values == values.round()).all():
                self._whole.add(name)

    def put(self, observation: np.ndarray) -> None:
        """Call it after a reset, which decides all that the observation does not show."""
        for name, formulas in self._formulas.items():
            old = getattr(self._holder(name), name)
            new = np.array(old, np.float64)
            new.flat[list(formulas)] = [formula(observation) for formula in formulas.values()]
            if name in self._whole:
                new = new.round().astype(np.asarray(old).dtype)
            value = new if isinstance(old, np.ndarray) else new.tolist()
            setattr(self._holder(name), name, tuple(value) if isinstance(old, tuple) else value)

    def _holder(self, name: str) -> Any:
        return self._env if name in vars(self._env) else getattr(self._env, "data", None)

    def _read(self, name: str) -> np.ndarray | None:
        value = getattr(self._holder(name), name, None)
        items = value if isinstance(value, list | tuple) else [value]
        if isinstance(value, np.ndarray):
            usable = value.dtype.kind in "biuf" and value.size <= _MAX_NUMBERS
        else:
            usable = len(items) <= _MAX_NUMBERS and all(
                isinstance(item, int | float | np.number | np.bool_) for item in items
            )
        return np.array(value, np.float64) if usable else None


def _formula(values: np.ndarray, observations: np.ndarray) -> Formula | None:
    """A column, the angle of two columns, or an exact linear function of all."""
    if (column := _column_of(values, observations)) is not None:
        return lambda row: row[column]
    cosine, sine = (_column_of(wave(values), observations) for wave in (np.cos, np.sin))
    if cosine is not None and sine is not None:
        return lambda row: np.arctan2(row[sine], row[cosine])
    if 4 * observations.shape[1] > len(observations):
        return None
    inputs = np.column_stack([observations, np.ones(len(values))])
    weights = np.linalg.lstsq(inputs, values, rcond=1e-6)[0]
    if np.abs(inputs @ weights - values).max() > 1e-4 * values.std():
        return None
    return lambda row: row @ weights[:-1] + weights[-1]


def _column_of(values: np.ndarray, observations: np.ndarray) -> int | None:
    """Most rows are enough, since observations can be clipped. Rows at rest prove nothing."""
    equal = np.abs(observations - values[:, None]) <= 1e-6 * np.abs(values[:, None]) + 1e-9
    moving = values != np.median(values)
    share = np.minimum(equal.mean(0), equal[moving].sum(0) / max(moving.sum(), 1))
    return int(share.argmax()) if share.max() > 0.5 else None
