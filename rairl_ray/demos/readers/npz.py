"""NumPy archives: plain transitions, `imitation`'s rollouts and Stable-Baselines' GAIL files."""

import math
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from rairl_ray.demos.readers.arrays import array_or_episodes, read_named
from rairl_ray.demos.readers.pickled import decode_pickle
from rairl_ray.demos.recording import Budget, Recording
from rairl_ray.demos.roles import ColumnMap
from rairl_ray.errors import InputError
from rairl_ray.files import check_version


def read_npz(path: Path, chosen: ColumnMap) -> Recording:
    budget = Budget()
    with zipfile.ZipFile(path) as archive:
        members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}

        def fetch(name: str) -> Any:
            with archive.open(members[name]) as file:
                return read_npy(file, name, members[name].file_size, budget)

        if "format_version" in members:
            check_version(fetch("format_version").item(), "It")
        names = [name for name in members if name not in ("format_version", "env_id")]
        if {"indices", "terminal", "acts"} <= set(names):
            names = [name for name in names if name not in ("indices", "terminal")]
            recording = read_named(names, fetch, chosen)
            steps = len(recording.columns["actions"])
            recording.lengths = np.diff(fetch("indices").astype(int), prepend=0, append=steps)
            if recording.lengths.min() < 1:
                raise InputError("'indices' does not split the actions into episodes.")
            recording.end_episodes(fetch("terminal"))
        else:
            recording = read_named(names, fetch, chosen)
        if "env_id" in members:
            recording.env_id = str(fetch("env_id"))
    return recording


def read_npy(file: IO[bytes], name: str, size: int, budget: Budget) -> Any:
    npy = np.lib.format
    first_version = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0)(
        file
    )
    budget.spend(name, shape, dtype.itemsize)
    if dtype.hasobject:
        # Python objects take many times the room of their pickle.
        budget.spend(name, [size], 16)
        return array_or_episodes(decode_pickle(file.read(), name))
    if math.prod(shape) * dtype.itemsize != size - file.tell():
        raise InputError(
            f"'{name}' is cut short or damaged: its size does not fit its shape {shape}."
        )
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)
