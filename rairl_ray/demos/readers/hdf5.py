"""HDF5: D4RL's and d3rlpy's flat arrays, and Minari's group for each episode."""

import json
import math
import re
from functools import partial
from pathlib import Path
from typing import Any

import h5py

from rairl_ray.demos.readers.arrays import read_named
from rairl_ray.demos.recording import Budget, Recording, ending
from rairl_ray.demos.roles import ColumnMap, assign_roles
from rairl_ray.errors import InputError

# Twice what gzip can do.
_MAX_COMPRESSION = 2000


def read_hdf5(path: Path, chosen: ColumnMap) -> Recording:
    with h5py.File(path, "r", locking=False) as file:
        if "num_episodes" in file and "observations_0" in file:
            return _read_d3rlpy_episodes(file)
        numbered = [name for name in file if re.fullmatch(r"episode_\d+", name)]
        groups = [_member(file, name) for name in sorted(numbered, key=lambda n: int(n[8:]))]
        if not groups:
            return _read_groups([file], chosen)[0]
        return Recording.of_episodes([part.columns for part in _read_groups(groups, chosen)])


def read_minari(folder: Path, chosen: ColumnMap) -> Recording:
    recording = read_hdf5(folder / "data" / "main_data.hdf5", chosen)
    recording.env_id = minari_env_id(folder)
    return recording


def minari_env_id(folder: Path) -> str | None:
    metadata = folder / "data" / "metadata.json"
    spec = json.loads(metadata.read_bytes()).get("env_spec") if metadata.exists() else None
    return json.loads(spec)["id"] if spec else None


def _read_groups(groups: list[h5py.Group], chosen: ColumnMap) -> list[Recording]:
    nested = [
        name for given in chosen.values() for name in ([given] if isinstance(given, str) else given)
    ]
    names = [*groups[0], *(name for name in nested if "/" in name and name in groups[0])]
    roles, budget = assign_roles(names, chosen), Budget()
    return [read_named(names, partial(_fetch, group, budget), roles) for group in groups]


def _read_d3rlpy_episodes(file: h5py.File) -> Recording:
    """d3rlpy 2 numbers each episode's arrays, and has one 'terminated' for the episode."""
    fetch, episodes = partial(_fetch, file, Budget()), []
    for number in range(int(fetch("num_episodes"))):
        episode = {
            role: fetch(f"{role}_{number}") for role in ("observations", "actions", "rewards")
        }
        episodes.append(episode | ending(len(episode["actions"]), fetch(f"terminated_{number}")))
    return Recording.of_episodes(episodes)


def _fetch(group: h5py.Group, budget: Budget, name: str) -> Any:
    member = _member(group, name)
    if isinstance(member, h5py.Group):
        return {key: _fetch(member, budget, key) for key in member}
    if member.external or member.is_virtual:
        raise InputError(f"'{name}' points into another file.")
    if member.dtype.kind not in "biuf":
        raise InputError(f"'{name}' does not hold numbers.")
    budget.spend(name, member.shape, member.dtype.itemsize)
    # HDF5 would spend minutes filling in the chunks of a shape that damage has inflated.
    chunks = member.size / math.prod(member.chunks) if member.chunks else 1
    if max(chunks, member.nbytes / _MAX_COMPRESSION) > member.file.id.get_filesize():
        raise InputError(f"'{name}' has shape {member.shape}, far more than the file holds.")
    return member[()]


def _member(group: h5py.Group, name: str) -> Any:
    for part in name.split("/"):
        if not isinstance(group.get(part, getlink=True), h5py.HardLink):
            raise InputError(f"'{name}' is missing, or is a link.")
        group = group[part]
    return group
