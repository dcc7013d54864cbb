"""The npz file that `rairl record` writes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from rairl_ray.files import FORMAT_VERSION, atomically, check_new


class Episode(Protocol):
    """`observations` has a row more than `actions`."""

    @property
    def observations(self) -> Any: ...
    @property
    def actions(self) -> Any: ...
    @property
    def rewards(self) -> Any: ...
    @property
    def terminated(self) -> bool: ...


def episode_columns(episodes: Sequence[Episode]) -> dict[str, Any]:
    last_rows = np.cumsum([len(one.actions) for one in episodes]) - 1
    terminations, truncations = np.zeros((2, last_rows[-1] + 1), bool)
    terminations[last_rows] = [one.terminated for one in episodes]
    truncations[last_rows] = ~terminations[last_rows]
    return {
        "observations": np.concatenate([one.observations[:-1] for one in episodes]),
        "next_observations": np.concatenate([one.observations[1:] for one in episodes]),
        "actions": np.concatenate([one.actions for one in episodes]),
        "rewards": np.concatenate([one.rewards for one in episodes]),
        "terminations": terminations,
        "truncations": truncations,
    }


def write_episodes(path: Path, episodes: Sequence[Episode], env_name: str) -> None:
    check_new(path)
    about: dict[str, Any] = {
        "env_id": np.array(env_name),
        "format_version": np.array(FORMAT_VERSION),
    }
    with atomically(path) as temporary, temporary.open("wb") as file:
        np.savez_compressed(file, **episode_columns(episodes) | about)
        # Another command may have taken the name meanwhile.
        check_new(path)
