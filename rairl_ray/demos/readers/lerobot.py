"""LeRobot 2 and 3: Parquet tables under data/, with a row for each frame."""

import json
from pathlib import Path

import pyarrow as pa

from rairl_ray.demos.readers.arrays import read_named
from rairl_ray.demos.readers.arrow import open_parquet, to_numpy
from rairl_ray.demos.recording import Budget, Recording
from rairl_ray.demos.roles import ColumnMap, assign_roles, patterns_in, unused_names
from rairl_ray.demos.sources import natural_order
from rairl_ray.errors import InputError

_NOT_NUMBERS = ("video", "image", "string")
_SUCCESS = "next.success"


def read_lerobot(folder: Path, chosen: ColumnMap) -> Recording:
    info = json.loads((folder / "meta/info.json").read_bytes())
    if not str(info.get("codebase_version")).startswith(("v2.", "v3.")):
        raise InputError(
            f"meta/info.json has the codebase_version {info.get('codebase_version')!r}. Only "
            "LeRobot's v2 and v3 are known."
        )
    features = info["features"]
    names = [name for name, feature in features.items() if feature["dtype"] not in _NOT_NUMBERS]
    for name in patterns_in(chosen) & (set(features) - set(names)):
        raise InputError(f"'{name}' holds {features[name]['dtype']}s, which are not decoded.")
    roles = assign_roles(names, chosen)
    unused = unused_names(features, roles)
    table = _read_tables(folder, [n for n in names if n not in unused or n == _SUCCESS])
    recording = read_named(names, lambda name: to_numpy(name, table[name]), chosen)
    recording.unused = unused
    never_solved = _SUCCESS in names and not to_numpy(_SUCCESS, table[_SUCCESS]).any()
    if never_solved and "dones" in roles and "dones" not in chosen:
        # Sets that were ported to LeRobot have 'next.done' wherever the person stopped.
        recording.columns["ends"] = recording.columns.pop("dones")
    if len(table) != info["total_frames"]:
        recording.notes.append(
            f"data/ holds {len(table):,} frames, but meta/info.json lists {info['total_frames']:,}."
        )
    return recording


def _read_tables(folder: Path, names: list[str]) -> pa.Table:
    tables, budget = [], Budget()
    for path in sorted(folder.glob("data/*/[!.]*.parquet"), key=natural_order):
        where = path.relative_to(folder)
        try:
            with open_parquet(path, budget) as file:
                tables.append(file.read(names).select(names))
        except (pa.ArrowInvalid, OSError, KeyError) as error:
            raise InputError(f"{where} is damaged, or was not downloaded. {error}") from error
    if not tables:
        raise InputError("It has no Parquet files under data/.")
    return pa.concat_tables(tables, promote_options="permissive")
