"""The one type that every format is read into."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from rairl_ray.errors import InputError
from rairl_ray.files import (
    FORMAT_VERSION,
    check_version,
    read_arrays,
    reading,
    write_arrays,
)

_PER_ROW = (
    "observations",
    "actions",
    "next_observations",
    "terminated",
    "has_successor",
    "episode",
)
_PER_EPISODE = ("returns", "lengths", "finished", "episode_terminated")


@dataclass(frozen=True, eq=False)
class Demonstrations:
    """Rows that each stay within one episode, with flat observations and actions in the box.

    A step whose next observation is unknown has no row, unless it is a termination: that needs
    none, and is marked in `has_successor`. `returns` is NaN where the source has no rewards.
    """

    observations: np.ndarray
    actions: np.ndarray
    next_observations: np.ndarray
    terminated: np.ndarray
    has_successor: np.ndarray
    episode: np.ndarray
    returns: np.ndarray
    lengths: np.ndarray
    finished: np.ndarray
    episode_terminated: np.ndarray
    notes: tuple[str, ...] = ()
    # Of the observation columns, where the source has headers.
    names: tuple[str, ...] = ()

    @property
    def episodes(self) -> int:
        return len(self.lengths)

    @property
    def transitions(self) -> int:
        return int(self.has_successor.sum())

    @property
    def terminations(self) -> int:
        return int(self.episode_terminated.sum())

    @property
    def mean_return(self) -> float | None:
        """Over the episodes that were recorded to their end, if there are any."""
        mean = float(self.returns[self.finished | ~self.finished.any()].mean())
        return None if np.isnan(mean) else mean

    def summary(self) -> dict[str, Any]:
        return {
            "episodes": self.episodes,
            "steps": int(self.lengths.sum()),
            "transitions": self.transitions,
            "terminations": self.terminations,
            "mean_return": self.mean_return,
            "observation_size": self.observations.shape[1],
            "action_shape": list(self.actions.shape[1:]),
            "notes": list(self.notes),
        }

    def subsample(self, every: int) -> "Demonstrations":
        return self if every == 1 else self.take(slice(None, None, every))

    def take(self, rows: slice) -> "Demonstrations":
        return replace(self, **{name: getattr(self, name)[rows].copy() for name in _PER_ROW})

    def choose(self, episodes: int | str | Sequence[int]) -> "Demonstrations":
        """The first so many episodes, a slice such as "-100:", or those listed."""
        numbers = np.arange(self.episodes)
        try:
            if isinstance(episodes, str):
                chosen = numbers[slice(*(int(n) if n else None for n in episodes.split(":")))]
            else:
                chosen = numbers[list(range(episodes) if isinstance(episodes, int) else episodes)]
        except (IndexError, TypeError, ValueError):
            chosen = numbers[:0]
        if not len(chosen):
            raise InputError(f"'demo_episodes' is {episodes!r}, but there are {self.episodes}.")
        kept = np.isin(numbers, chosen)
        rows = {name: getattr(self, name)[kept[self.episode]] for name in _PER_ROW}
        rows["episode"] = (kept.cumsum() - 1)[rows["episode"]]
        return replace(self, **rows, **{name: getattr(self, name)[kept] for name in _PER_EPISODE})

    @classmethod
    def join(cls, parts: Sequence["Demonstrations"]) -> "Demonstrations":
        if len(parts) == 1:
            return parts[0]
        shapes = {(part.observations.shape[1:], part.actions.shape[1:]) for part in parts}
        if len(shapes) > 1:
            raise InputError(f"The files differ in (observation, action) shapes: {sorted(shapes)}.")
        offsets = np.cumsum([0, *(part.episodes for part in parts)])
        parts = [replace(p, episode=p.episode + n) for p, n in zip(parts, offsets, strict=False)]
        arrays = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in (*_PER_ROW, *_PER_EPISODE)
        }
        notes = tuple(note for part in parts for note in part.notes)
        return cls(**arrays, notes=notes, names=parts[0].names)

    def digest(self) -> str:
        digest = hashlib.sha256()
        for array in self._arrays().values():
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:16]

    def write(self, path: Path) -> None:
        names = np.frombuffer(json.dumps(self.names).encode(), np.uint8)
        more = {"format_version": np.array([FORMAT_VERSION]), "names": names}
        write_arrays(path, self._arrays() | more)

    @classmethod
    def read(cls, path: Path) -> "Demonstrations":
        arrays: dict[str, Any] = read_arrays(path)
        with reading(path):
            check_version(arrays.pop("format_version").item(), path)
            names = tuple(json.loads(bytes(arrays.pop("names", b"[]"))))
            return cls(**arrays, names=names)

    def _arrays(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in (*_PER_ROW, *_PER_EPISODE)}
