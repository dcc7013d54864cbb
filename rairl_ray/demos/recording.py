"""What a reader finds in a file, before it is understood as episodes."""

import math
from collections.abc import Callable, Sequence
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
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of_episodes(cls, episodes: Sequence[dict[str, Any]], **facts: Any) -> "Recording":
        episodes = [episode for episode in episodes if len(episode["actions"])]
        if not episodes:
            raise InputError("It holds no episodes.")
        lengths = np.array([len(episode["actions"]) for episode in episodes])
        return cls(concatenate(episodes), lengths, **facts)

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


def stack_rows(rows: Sequence[Any]) -> Any:
    if isinstance(rows[0], dict):
        return {key: stack_rows([row[key] for row in rows]) for key in rows[0]}
    return np.array(rows)


def map_arrays(function: Callable[[np.ndarray], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: map_arrays(function, part) for key, part in value.items()}
    return function(value)


def ending(steps: int, terminated: Any, truncated: Any = None) -> dict[str, np.ndarray]:
    """The flag columns of an episode whose format has one flag for all of it."""
    last = np.arange(steps) == steps - 1
    truncated = not terminated if truncated is None else truncated
    return {"terminated": last & bool(terminated), "truncated": last & bool(truncated)}
