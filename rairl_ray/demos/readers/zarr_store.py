"""zarr 2 and 3. Diffusion Policy's buffers have rows under data/, and meta/episode_ends."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import zarr

from rairl_ray.demos.readers.arrays import read_named
from rairl_ray.demos.recording import Budget, Recording
from rairl_ray.demos.roles import ColumnMap, names_nested
from rairl_ray.errors import InputError

# zarr runs whichever codec a file names, and one of them unpickles.
_CODECS = {
    *("blosc", "zstd", "gzip", "zlib", "lz4", "bz2", "lzma", "shuffle", "delta", "bitround"),
    *("bytes", "transpose", "crc32c", "sharding_indexed"),
}
_MAX_ABSENT_CHUNKS = 1000


def read_zarr(folder: Path, chosen: ColumnMap) -> Recording:
    root = zarr.open_group(zarr.storage.LocalStore(folder), mode="r", use_consolidated=False)
    paths: dict[str, str] = {}
    for name in _children(folder):
        if name in ("data", "meta") and _children(folder / name):
            inner = _children(folder / name, names_nested(chosen))
            paths |= {part: f"{name}/{part}" for part in inner}
        else:
            paths[name] = name
    budget, notes = Budget(), []

    def load(path: str) -> Any:
        member = root[path]
        if isinstance(member, zarr.Group):
            return {name: load(f"{path}/{name}") for name in _children(folder / path)}
        _check(member, budget)
        if absent := _absent_chunks(member, folder):
            # zarr leaves out chunks that hold only the fill value, and so cannot tell a loss.
            notes.append(
                f"{absent:,} chunks of '{member.path}' are not in the folder, and were read as "
                f"{member.fill_value}. Check that the copy is complete."
            )
        return member[...]

    recording = read_named(paths, lambda name: load(paths[name]), chosen)
    recording.notes += notes
    return recording


def _children(folder: Path, nested: bool = False) -> list[str]:
    """zarr's own listing opens every array, and fails on an unused camera's codec."""
    pattern = "**/*" if nested else "*"
    found = (
        path.parent.relative_to(folder).as_posix()
        for marker in (".zarray", ".zgroup", "zarr.json")
        for path in folder.glob(f"{pattern}/{marker}")
    )
    return sorted(found)


def _check(array: Any, budget: Budget) -> None:
    if array.dtype.kind not in "biuf":
        raise InputError(f"'{array.path}' does not hold numbers.")
    stored = array.metadata.to_dict()
    listed = [stored.get("compressor"), *(stored.get("filters") or ()), *stored.get("codecs", ())]
    for codec in set(_codec_names(listed)) - _CODECS:
        raise InputError(f"'{array.path}' needs the codec '{codec}', which is never run.")
    budget.spend(array.path, array.shape, array.dtype.itemsize)
    Budget().spend(array.path, array.shards or array.chunks, array.dtype.itemsize)


def _codec_names(codecs: Any) -> Iterator[str]:
    for codec in filter(None, codecs):
        yield str(codec.get("id") or codec.get("name")).removeprefix("numcodecs.")
        inner = codec.get("configuration") or {}
        yield from _codec_names([*inner.get("codecs", ()), *inner.get("index_codecs", ())])


def _absent_chunks(array: Any, folder: Path) -> int:
    files = (folder / array.path).rglob("[!.]*")
    stored = sum(path.is_file() and path.name != "zarr.json" for path in files)
    sizes = zip(array.shape, array.shards or array.chunks, strict=True)
    absent: int = math.prod(-(-size // chunk) for size, chunk in sizes) - stored
    if absent > max(_MAX_ABSENT_CHUNKS, 10 * stored):
        raise InputError(f"'{array.path}' has shape {array.shape}, far more than the folder holds.")
    return max(absent, 0)
