"""A recording's arrays as columns of numbers with one row for each row of the file."""

import re
from typing import Any

import gymnasium as gym
import numpy as np

from rairl_ray.demos import checks
from rairl_ray.demos.recording import Columns, Recording, flagged
from rairl_ray.demos.roles import plain
from rairl_ray.envs.facts import EnvFacts
from rairl_ray.errors import InputError


def checked_columns(recording: Recording, env: EnvFacts | None, drop: list[int]) -> Columns:
    """Takes the recording's columns one by one, so that each is freed once it is converted."""
    raw = recording.columns
    if np.ndim(raw["actions"]) == 0 or not np.size(raw["actions"]):
        raise InputError("It holds no steps.")
    rows = len(raw["actions"])
    _take_lengths(recording, rows)
    actions = checks.numeric("actions", raw.pop("actions"))
    columns: Columns = {"actions": actions}
    no_action = np.isnan(actions.reshape(rows, -1)).all(1)
    # Observations come first: their shape says most about a file from another task.
    for role in sorted(raw, key=lambda role: role != "observations"):
        values: Any = raw.pop(role)
        if role.endswith("observations"):
            if isinstance(values, dict):
                _note_parts(recording, role, values, env)
            elif env and not drop:
                values = _by_key(values, recording.parts.get(role, {}), env.spaces.observation)
            values = checks.flat_observations(role, values, env, drop)
        elif role in ("episode_ids", "steps") and (np.ndim(values) == 0 or len(values) != rows):
            # Names such as 'steps' are also used for a file's totals.
            continue
        elif role == "episode_ids":
            values = checks.one_per_row(role, np.asarray(values))
        elif role in ("rewards", "steps"):
            values = checks.one_per_row(role, checks.numeric(role, values, np.float64))
            if np.isnan(values).all():
                continue
        elif role == "padding":
            values = checks.numeric(role, values).reshape(len(values), -1).any(1)
        else:
            values = checks.flags(role, values, no_action)
        if len(values) != rows and (role != "observations" or len(values) < rows):
            raise InputError(f"'{role}' has {len(values):,} rows, but 'actions' has {rows:,}.")
        columns[role] = values
    observations = columns["observations"]
    copied = np.array_equal(observations, columns.get("next_observations", ()))
    # A simulator that reuses its array leaves the same values in both.
    if (
        copied
        and rows > 2
        and (observations[1:] != observations[:-1]).any(1).mean(dtype=float)
        > 0.9
        > flagged(columns).mean()
    ):
        del columns["next_observations"]
        recording.notes.append("The next observations only repeat the observations: ignored.")
    return columns


def _take_lengths(recording: Recording, rows: int) -> None:
    """From an array of the episodes' lengths, or of the offsets at which they end."""
    raw = recording.columns
    lengths = np.ravel(raw.pop("lengths", ()))
    if "ends" in raw and np.size(raw["ends"]) != rows:
        lengths = np.diff(checks.numeric("ends", raw.pop("ends"), np.int64).ravel(), prepend=0)
        if not len(lengths) or lengths.min() < 1 or lengths.sum() != rows:
            raise InputError(f"The episode ends do not split the {rows:,} rows into episodes.")
    whole = lengths.dtype.kind in "iu" and (lengths > 0).all()
    if recording.lengths is None and whole and lengths.sum() == rows:
        recording.lengths = lengths.astype(np.int64)


def headers(
    recording: Recording, env: EnvFacts | None, drop: list[int], order: tuple[int, ...] | None
) -> tuple[str, ...]:
    """The observation columns' names, unless they are only numbered, or a Dict has its own."""
    parts = recording.parts.get("observations", {})
    keyed = env and isinstance(env.spaces.observation, gym.spaces.Dict)
    if keyed or len({re.sub(r"\d+", "", name) for name in parts}) < 2:
        return ()
    names = [n if size == 1 else f"{n}[{i}]" for n, size in parts.items() for i in range(size)]
    kept = np.delete(names, drop)
    return tuple((kept[list(order)] if order else kept).tolist())


def _note_parts(
    recording: Recording, role: str, values: dict[str, Any], env: EnvFacts | None
) -> None:
    """A Dict space takes the parts that it names. Any other takes all, in an order to be tried."""
    space = env.spaces.observation if env else None
    if not isinstance(space, gym.spaces.Dict):
        recording.parts[role] = {key: checks.width(values[key]) for key in sorted(values)}
    elif role == "observations":
        recording.unused += [f"{role}/{key}" for key in values if key not in space.spaces]


def _by_key(values: Any, parts: dict[str, int], space: Any) -> Any:
    """Columns such as 'obs_goal_0' go to the key that they name, whatever their order."""
    if not (parts and isinstance(space, gym.spaces.Dict)):
        return values
    keys = sorted(space, key=len, reverse=True)
    found: dict[str, list[tuple[int, np.ndarray]]] = {}
    blocks = np.split(values, np.cumsum([*parts.values()])[:-1], axis=1)
    for name, block in zip(parts, blocks, strict=True):
        matches = ((key, re.search(rf"(?:^|_){plain(key)}_?(\d*)$", plain(name))) for key in keys)
        key, match = next((pair for pair in matches if pair[1]), ("", None))
        if not match:
            return values
        found.setdefault(key, []).append((int(match[1] or 0), block))
    return {
        key: np.hstack([b for _, b in sorted(some, key=lambda n: n[0])])
        for key, some in found.items()
    }
