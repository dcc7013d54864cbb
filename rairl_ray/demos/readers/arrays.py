"""Named arrays: the common ground of npz, HDF5, JSON batches and dicts."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rairl_ray.demos.recording import Budget, Recording, map_arrays
from rairl_ray.demos.roles import ColumnMap, assign_roles, unused_names
from rairl_ray.errors import InputError, describe


def read_named(names: Iterable[str], fetch: Callable[[str], Any], chosen: ColumnMap) -> Recording:
    """Only the arrays that have a role are fetched."""
    columns: dict[str, Any] = {}
    widths, names = {}, list(names)
    roles = assign_roles(names, chosen)
    for role, parts in roles.items():
        if len(parts) == 1:
            columns[role] = fetch(parts[0])
        elif all("/" in name for name in parts) and role not in chosen:
            columns[role] = {name.split("/", 1)[1]: fetch(name) for name in parts}
        else:
            arrays = [array.reshape(len(array), -1) for array in map(fetch, parts)]
            columns[role] = np.column_stack(arrays)
            widths[role] = {name: a.shape[1] for name, a in zip(parts, arrays, strict=True)}
    unused = unused_names(names, roles)
    if not isinstance(columns["actions"], list):
        return Recording(columns, parts=widths, unused=unused)
    # Lists hold one array for each episode.
    ragged = {role: value for role, value in columns.items() if isinstance(value, list)}
    episodes = [dict(zip(ragged, one, strict=True)) for one in zip(*ragged.values(), strict=True)]
    return Recording.of_episodes(episodes, unused=unused)


def read_mapping(source: Mapping[str, Any], chosen: ColumnMap) -> Recording:
    """Each value is an array, or the path of a text or npy file that holds one."""

    def fetch(name: str) -> Any:
        value = source[name]
        if isinstance(value, str | os.PathLike):
            return read_array_file(Path(value).expanduser())
        return map_arrays(array_or_episodes, value)

    return read_named(source, fetch, chosen)


def array_or_episodes(value: Any) -> np.ndarray | list[np.ndarray]:
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = value.tolist()
    if isinstance(value, list | tuple) and len({np.shape(part) for part in value}) > 1:
        parts = [np.asarray(part) for part in value]
        # Vectorised environments leave a mix of numbers and arrays of one number.
        return np.hstack(parts) if all(part.size == 1 for part in parts) else parts
    return np.asarray(value)


def read_array_file(path: Path) -> Any:
    from rairl_ray.demos.readers.npz import read_npy
    from rairl_ray.demos.readers.text import read_text_array

    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    try:
        if path.suffix != ".npy":
            return read_text_array(path)
        with path.open("rb") as file:
            return read_npy(file, path.name, path.stat().st_size, Budget())
    except (UnicodeDecodeError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"In {path.name}: {describe(error)}") from error
