"""The npz file that `rairl record` writes."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from rairl_ray.errors import InputError
from rairl_ray.files import FORMAT_VERSION, atomically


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


def check_unused(path: Path) -> None:
    """Call it before the episodes are played as well, to fail at once."""
    if os.path.lexists(path):
        raise InputError(
            f"{path} exists, and is never overwritten. Remove it or choose another name."
        )


def write_episodes(path: Path, episodes: Sequence[Episode], env_name: str) -> None:
    check_unused(path)
    last_rows = np.cumsum([len(one.actions) for one in episodes]) - 1
    terminations, truncations = np.zeros((2, last_rows[-1] + 1), bool)
    terminations[last_rows] = [one.terminated for one in episodes]
    truncations[last_rows] = ~terminations[last_rows]
    with atomically(path) as temporary, temporary.open("wb") as file:
        np.savez_compressed(
            file,
            observations=np.concatenate([one.observations[:-1] for one in episodes]),
            next_observations=np.concatenate([one.observations[1:] for one in episodes]),
            actions=np.concatenate([one.actions for one in episodes]),
            rewards=np.concatenate([one.rewards for one in episodes]),
            terminations=terminations,
            truncations=truncations,
            env_id=np.array(env_name),
            format_version=np.array(FORMAT_VERSION),
        )
        # Another command may have taken the name meanwhile.
        check_unused(path)
