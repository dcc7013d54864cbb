"""HDF5: flat arrays, or a group for each episode as in Minari, robomimic and ManiSkill."""

import json
import math
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from rairl_ray.demos.readers.arrays import read_named
from rairl_ray.demos.recording import Budget, Recording, ending
from rairl_ray.demos.roles import ColumnMap, assign_roles, names_nested, unused_names
from rairl_ray.demos.sources import natural_order
from rairl_ray.errors import InputError

# Twice what gzip can do.
_MAX_COMPRESSION = 2000
_EPISODE = re.compile(r"(episode|ep|demo|traj|trajectory)_?\d+")
_ROBOTS = ("demo_", "traj_")


def read_hdf5(path: Path, chosen: ColumnMap) -> Recording:
    with h5py.File(path, "r", locking=False) as file:
        if "num_episodes" in file and "observations_0" in file:
            return _read_d3rlpy_episodes(file)
        data = _member(file, "data") if "data" in file else None
        for parent in (file, data) if isinstance(data, h5py.Group) else (file,):
            numbered = sorted(filter(_EPISODE.fullmatch, parent), key=natural_order)
            # Isaac Lab leaves a group empty when a take is abandoned.
            if groups := [group for name in numbered if len(group := _member(parent, name))]:
                return _read_episodes(groups, chosen, from_robot=numbered[0][:5] in _ROBOTS)
        return read_named(_names(file, chosen), partial(_fetch, file, Budget()), chosen)


def read_minari(folder: Path, chosen: ColumnMap) -> Recording:
    recording = read_hdf5(folder / "data" / "main_data.hdf5", chosen)
    recording.env_id = minari_env_id(folder)
    return recording


def minari_env_id(folder: Path) -> str | None:
    metadata = folder / "data" / "metadata.json"
    spec = json.loads(metadata.read_bytes()).get("env_spec") if metadata.exists() else None
    return json.loads(spec)["id"] if spec else None


def _names(group: h5py.Group, chosen: ColumnMap) -> list[str]:
    inner: list[str] = []
    if names_nested(chosen):
        group.visit(inner.append)
    return [*dict.fromkeys([*group, *inner])]


def _read_episodes(groups: list[h5py.Group], chosen: ColumnMap, from_robot: bool) -> Recording:
    first, budget = groups[0], Budget()
    names = _names(first, chosen)
    # In robomimic and Isaac Lab, 'states' are the simulator's.
    raw = "env_states" in first or {"env_args", "env"} & set(first.parent.attrs)
    observed = "obs" in first and len(_member(first, "obs"))
    if raw and not observed and "observations" not in chosen:
        raise InputError(
            "It holds the simulator's states, but no observations. Add them with robomimic's "
            "dataset_states_to_obs.py or ManiSkill's replay_trajectory, or name them in "
            "'demo_columns'."
        )
    roles = assign_roles(names, chosen)
    used = [name for found in roles.values() for name in found]
    episodes = [read_named(used, partial(_fetch, group, budget), roles) for group in groups]
    for episode in episodes if from_robot else ():
        _end_once(episode.columns)
    return replace(Recording.join(episodes), unused=unused_names(names, roles))


def _end_once(columns: dict[str, Any]) -> None:
    """These recorders go on after a success and past the time limit, with the flag left on."""
    rows = np.arange(len(columns["actions"]))
    flags = {r: np.ravel(columns[r]) for r in ("terminated", "dones", "truncated") if r in columns}
    if any(len(flag) != len(rows) for flag in flags.values()):
        return
    ended = np.flatnonzero(flags.get("terminated", flags.get("dones", 0)))
    last = ended[0] if len(ended) else len(rows) - 1
    columns["padding"] = rows > last
    if "truncated" in flags:
        columns["truncated"] = flags["truncated"] * (rows == last)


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
            raise InputError(f"'{name}' is missing from {group.name}, or is a link.")
        group = group[part]
    return group
