"""Arrow's family: Parquet tables, `imitation`'s Hugging Face folders, and Minari."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rairl_ray.demos.readers import rllib
from rairl_ray.demos.readers.arrays import read_named
from rairl_ray.demos.readers.hdf5 import minari_env_id
from rairl_ray.demos.recording import Budget, Recording, map_arrays
from rairl_ray.demos.roles import ColumnMap
from rairl_ray.demos.sources import natural_order
from rairl_ray.errors import InputError


@contextmanager
def open_parquet(path: Path, budget: Budget) -> Iterator[pq.ParquetFile]:
    with pq.ParquetFile(path, page_checksum_verification=True) as file:
        # Not by column: asking pyarrow for a damaged column's metadata aborts the process.
        for group in map(file.metadata.row_group, range(file.num_row_groups)):
            size = max(group.total_byte_size, 4 * group.num_rows * group.num_columns)
            budget.spend(path.name, [size], 1)
        yield file


def read_parquet(path: Path, chosen: ColumnMap) -> Recording:
    with open_parquet(path, Budget()) as file:
        names = file.schema_arrow.names
        if names == ["item"]:
            return rllib.read_episodes(file.read()["item"].to_pylist())
        from_rllib = {"eps_id", "new_obs"} <= set(names)

        def fetch(name: str) -> Any:
            column = to_numpy(name, file.read([name])[name])
            return rllib.unpack_rows(column, name) if from_rllib else column

        recording = read_named(names, fetch, chosen)
    pa.default_memory_pool().release_unused()
    recording.actions_normalized = from_rllib
    return recording


def read_hugging_face(folder: Path, chosen: ColumnMap) -> Recording:
    """One row for each episode, as `imitation` saves them, or one for each step."""
    listed = json.loads((folder / "state.json").read_bytes())["_data_files"]
    paths = [folder / Path(entry["filename"]).name for entry in listed]
    table = pa.concat_tables(pa.ipc.open_stream(_mapped(path)).read_all() for path in paths)
    names = table.column_names
    if not {"obs", "acts", "terminal"} <= set(names):
        return read_named(names, lambda name: to_numpy(name, table[name]), chosen)
    names.remove("terminal")
    recording = read_named(names, lambda name: to_numpy(name, _items(table[name])), chosen)
    recording.lengths = table["acts"].combine_chunks().value_lengths().to_numpy()
    recording.end_episodes(to_numpy("terminal", table["terminal"]))
    return recording


def read_minari(folder: Path, chosen: ColumnMap) -> Recording:
    episodes, budget = [], Budget()
    for path in sorted(folder.glob("data/*/part-0.*"), key=natural_order):
        if path.suffix == ".parquet":
            with open_parquet(path, budget) as file:
                table = file.read()
        else:
            table = pa.ipc.open_file(_mapped(path)).read_all()
        episode = read_named(table.column_names, lambda n: to_numpy(n, table[n]), chosen)  # noqa: B023
        # Every other column is padded to the length of the observations.
        observations = episode.columns.pop("observations")
        episode.columns = map_arrays(lambda a: a[:-1], episode.columns)
        episode.columns["observations"] = observations
        episodes.append(episode)
    return replace(Recording.join(episodes), env_id=minari_env_id(folder))


def _mapped(path: Path) -> Any:
    Budget().spend(path.name, [path.stat().st_size], 1)
    return pa.memory_map(str(path))


def _items(column: Any) -> Any:
    column.validate(full=True)
    return column.combine_chunks().flatten()


def to_numpy(name: str, column: Any) -> Any:
    column.validate(full=True)
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    if pa.types.is_struct(column.type):
        return {field.name: to_numpy(name, column.field(field.name)) for field in column.type}
    if not pa.types.is_nested(column.type):
        return column.to_numpy(zero_copy_only=False)
    lengths = column.value_lengths().to_numpy(zero_copy_only=False)
    if len(odd := np.flatnonzero(lengths != lengths[:1])):
        raise InputError(f"'{name}' has a list of another length, or none, in row {odd[0]}.")
    items = to_numpy(name, column.flatten())
    return items.reshape(len(column), -1, *items.shape[1:])
