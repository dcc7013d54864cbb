"""One reader for each format. Each imports its library only when it is needed."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rairl_ray.demos.recording import Recording, concatenate
from rairl_ray.demos.roles import ColumnMap, role_of_file
from rairl_ray.errors import InputError
from rairl_ray.imports import import_object

_TEXT = (".csv", ".tsv", ".txt", ".dat")
_BY_SUFFIX = {
    ".npz": "npz:read_npz",
    ".h5": "hdf5:read_hdf5",
    ".hdf5": "hdf5:read_hdf5",
    ".parquet": "arrow:read_parquet",
    ".pq": "arrow:read_parquet",
    ".json": "rllib:read_json_batches",
    ".jsonl": "rllib:read_json_batches",
} | dict.fromkeys(_TEXT, "text:read_text_table")
# A folder that holds the file on the left is one dataset.
_BY_MARKER = {
    "data/main_data.hdf5": "hdf5:read_minari",
    "data/0/part-0.arrow": "arrow:read_minari",
    "state.json": "arrow:read_hugging_face",
}


def read(source: Any, chosen: ColumnMap) -> Recording:
    if isinstance(source, tuple):
        return _merged([read(part, chosen) for part in source])
    if isinstance(source, Mapping):
        reader = "arrays:read_mapping"
    elif hasattr(source, "columns"):
        reader = "table:read_frame"
    elif not isinstance(source, Path):
        raise InputError(f"Cannot read demonstrations from a {type(source).__name__}.")
    elif source.is_dir():
        reader = str(_folder_reader(source))
    elif source.suffix.lower() not in _BY_SUFFIX:
        raise InputError(
            f"Cannot read this kind of file. Use {', '.join(_BY_SUFFIX)}, or a Minari or Hugging "
            "Face folder. Pickles can run code, so they are never loaded: save the arrays with "
            "numpy.savez instead."
        )
    elif not source.is_file() or not source.stat().st_size:
        raise InputError("The file is empty.")
    else:
        reader = _BY_SUFFIX[source.suffix.lower()]
    recording: Recording = import_object(f"{__name__}.{reader}")(source, chosen)
    return recording


def datasets_in(path: Path) -> list[Path]:
    if not path.is_dir() or _folder_reader(path):
        return [path]
    if found := _datasets_below(path):
        return found
    raise InputError(f"{path} holds no demonstration files.")


def group(sources: list[Any]) -> list[Any]:
    """Join files that hold one role each, and the files of one RLlib recording."""
    if len(sources) < 2 or not all(isinstance(source, Path) for source in sources):
        return sources
    by_role = {role_of_file(path.stem): path for path in sources if path.suffix in (*_TEXT, ".npy")}
    if {"observations", "actions"} <= set(by_role):
        if None in by_role or len(by_role) < len(sources):
            raise InputError(
                "These files mix one-array files with others. Say which belong together, as in "
                "'demos: [{observations: FILE, actions: FILE}, ...]'."
            )
        return [by_role]
    if all(re.match(r"output-.*\.json|.*_\d{6}.*\.parquet", path.name) for path in sources):
        return [tuple(sources)]
    return sources


def label(source: Any) -> str:
    parts = source.values() if isinstance(source, Mapping) else source
    if isinstance(source, Mapping | tuple):
        paths = [os.fspath(part) for part in parts if isinstance(part, str | os.PathLike)]
        return " and ".join(paths[:2]) + (" and others" if paths[2:] else "") or "The arrays"
    return str(source) if isinstance(source, Path) else f"The {type(source).__name__}"


def natural_order(path: Path) -> list[Any]:
    """'episode_2' before 'episode_10'."""
    parts = re.split(r"(\d+)", str(path))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _folder_reader(folder: Path) -> str | None:
    return next((reader for name, reader in _BY_MARKER.items() if (folder / name).exists()), None)


def _datasets_below(folder: Path) -> list[Path]:
    found = []
    for path in sorted(folder.glob("[!.]*"), key=natural_order):
        if path.is_dir():
            found += [path] if _folder_reader(path) else _datasets_below(path)
        elif path.suffix.lower() in (*_BY_SUFFIX, ".npy"):
            found.append(path)
    return found


def _merged(parts: list[Recording]) -> Recording:
    """RLlib starts a new file in the middle of an episode."""
    first = parts[0]
    first.columns = concatenate([part.columns for part in parts])
    if first.lengths is not None:
        first.lengths = concatenate([part.lengths for part in parts])
    return first
