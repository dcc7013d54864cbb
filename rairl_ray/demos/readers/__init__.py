"""One reader for each format. Each imports its library only when it is needed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rairl_ray.demos.recording import Recording, concatenate
from rairl_ray.demos.roles import ColumnMap
from rairl_ray.errors import InputError
from rairl_ray.imports import import_object

TEXT, JSON = (".csv", ".tsv", ".txt", ".dat"), (".json", ".jsonl", ".ndjson")
BY_SUFFIX = {
    ".npz": "npz:read_npz",
    ".npy": "npy:read_lone_array",
    ".h5": "hdf5:read_hdf5",
    ".hdf5": "hdf5:read_hdf5",
    ".parquet": "arrow:read_parquet",
    ".pq": "arrow:read_parquet",
    **dict.fromkeys(JSON, "json_text:read_json"),
    **dict.fromkeys(TEXT, "text:read_text_table"),
}
# A folder that holds the file on the left is one dataset.
_BY_MARKER = {
    "data/main_data.hdf5": "hdf5:read_minari",
    "data/0/part-0.arrow": "arrow:read_minari",
    "data/0/part-0.parquet": "arrow:read_minari",
    "state.json": "arrow:read_hugging_face",
    "meta/info.json": "lerobot:read_lerobot",
    ".zgroup": "zarr_store:read_zarr",
    "zarr.json": "zarr_store:read_zarr",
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
        reader = str(folder_reader(source))
    elif source.suffix.lower() not in BY_SUFFIX:
        raise InputError(
            f"Cannot read this kind of file. Use {', '.join(BY_SUFFIX)}, .zip, or a LeRobot, zarr, "
            "Minari or Hugging Face folder. Pickles can run code, so they are never loaded: save "
            "the arrays with numpy.savez instead."
        )
    elif not source.is_file() or not source.stat().st_size:
        raise InputError("The file is empty.")
    else:
        reader = BY_SUFFIX[source.suffix.lower()]
    recording: Recording = import_object(f"{__name__}.{reader}")(source, chosen)
    return recording


def folder_reader(folder: Path) -> str | None:
    return next((reader for name, reader in _BY_MARKER.items() if (folder / name).exists()), None)


def _merged(parts: list[Recording]) -> Recording:
    """RLlib starts a new file in the middle of an episode."""
    first = parts[0]
    first.columns = concatenate([part.columns for part in parts])
    if first.lengths is not None:
        first.lengths = concatenate([part.lengths for part in parts])
    return first
