"""What a reader finds in a file, before it is understood as episodes."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rairl_ray.errors import InputError

MAX_BYTES = 16 * 2**30
END_FLAGS = ("terminated", "truncated", "dones", "ends")
Columns = dict[str, np.ndarray]


@dataclass
class Recording:
    """`columns` maps roles (see `roles.py`) to arrays. Dict observations are dicts of arrays."""

    columns: dict[str, Any]
    # Steps in each episode, where the format keeps episodes apart.
    lengths: np.ndarray | None = None
    actions_normalized: bool = False
    env_id: str | None = None
    # The names and widths of the columns that were put side by side for a role.
    parts: dict[str, dict[str, int]] = field(default_factory=dict)
    # Whether `lengths` are those of a vector environment's lanes.
    side_by_side: bool = False
    # Whether rewards that are all 0 are known to be the task's, and no placeholder.
    rewards_measured: bool = False
    # The names of arrays and columns that have no role.
    unused: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of_episodes(cls, episodes: Sequence[dict[str, Any]], **facts: Any) -> "Recording":
        episodes = [episode for episode in episodes if len(episode["actions"])]
        if not episodes:
            raise InputError("It holds no episodes.")
        lengths = np.array([len(episode["actions"]) for episode in episodes])
        # Rows that one episode lacks and another has too many would shift all between them.
        for role in episodes[0]:
            rows = np.array([len(first_array(episode.get(role, ()))) for episode in episodes])
            for odd in np.flatnonzero(rows - lengths != rows[0] - lengths[0]):
                raise InputError(
                    f"Episode {odd} has {rows[odd]:,} rows of '{role}' for {lengths[odd]:,} "
                    f"actions, but episode 0 has {rows[0]:,} for {lengths[0]:,}."
                )
        return cls(concatenate(episodes), lengths, **facts)

    @classmethod
    def join(cls, episodes: Sequence["Recording"]) -> "Recording":
        if len(episodes) == 1 and episodes[0].lengths is not None:
            return episodes[0]
        joined = cls.of_episodes([episode.columns for episode in episodes])
        joined.parts, joined.unused = episodes[0].parts, episodes[0].unused
        if all(episode.lengths is not None for episode in episodes):
            joined.lengths = concatenate([episode.lengths for episode in episodes])
        return joined

    def end_episodes(self, done: np.ndarray) -> None:
        """From one flag for each episode, which a time limit sets too, as in `imitation`."""
        assert self.lengths is not None
        self.columns["dones"] = np.zeros(self.lengths.sum(), bool)
        self.columns["dones"][self.lengths.cumsum() - 1] = done


class Budget:
    """Counts what a file declares, so that too much is refused before it is allocated."""

    def __init__(self) -> None:
        self._spent = 0

    def spend(self, name: str, shape: Sequence[int], item_size: int) -> None:
        self._spent += math.prod(shape) * max(item_size, 1)
        if self._spent > MAX_BYTES:
            raise InputError(
                f"'{name}' declares {self._spent / 2**30:,.0f} GiB of data. "
                f"The limit is {MAX_BYTES // 2**30} GiB a file."
            )


def flagged(columns: Columns) -> np.ndarray:
    """Which rows have an end flag of any kind."""
    flags = [columns[role] for role in END_FLAGS if role in columns]
    return np.any(flags, axis=0) if flags else np.zeros(len(columns["actions"]), bool)


def concatenate(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], dict):
        return {key: concatenate([part[key] for part in parts]) for key in parts[0]}
    return np.concatenate(parts)


def stack_rows(rows: Sequence[Any], name: str = "a column") -> Any:
    """A row that is None becomes NaN."""
    sample = next((row for row in rows if row is not None), np.nan)
    if isinstance(sample, dict) and all(isinstance(row, dict | None) for row in rows):
        return {
            key: stack_rows([row and row.get(key) for row in rows], f"{name}/{key}")
            for key in sample
        }
    with suppress(ValueError):
        blank = np.full(np.shape(sample), np.nan)
        array = np.array([blank if row is None else row for row in rows])
        if array.dtype.kind in "biuf" or all(isinstance(row, str) for row in rows):
            return array
    odd = next((n for n, row in enumerate(rows) if row is not None and not _like(row, sample)), 0)
    raise InputError(
        f"'{name}' has {rows[odd]!r:.60} in row {odd}, where numbers like the others should be."
    )


def _like(row: Any, sample: Any) -> bool:
    with suppress(ValueError):
        return np.asarray(row).dtype.kind in "biuf" and np.shape(row) == np.shape(sample)
    return False


def first_array(value: Any) -> Any:
    return first_array(next(iter(value.values()), ())) if isinstance(value, dict) else value


def map_arrays(function: Callable[[np.ndarray], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: map_arrays(function, part) for key, part in value.items()}
    return function(value)


def ending(steps: int, terminated: Any, truncated: Any = None) -> dict[str, np.ndarray]:
    """The flag columns of an episode whose format has one flag for all of it."""
    last = np.arange(steps) == steps - 1
    truncated = not terminated if truncated is None else truncated
    return {"terminated": last & bool(terminated), "truncated": last & bool(truncated)}
