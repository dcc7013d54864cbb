"""From what a user names to the data sets in it."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rairl_ray.bundled import bundled_demos
from rairl_ray.demos.readers import BY_SUFFIX, JSON, TEXT, folder_reader
from rairl_ray.demos.roles import ColumnMap, patterns_in, role_of_file
from rairl_ray.errors import InputError

_SIDECAR_STEMS = re.compile(
    r"(.*[._-])?(meta|metadata|info|config|settings|params|stats|readme|licen[cs]e)", re.I
)


def expand(source: Any) -> list[Any]:
    if isinstance(source, list | tuple):
        if not source:
            raise InputError("'demos' is an empty list.")
        return [one for part in source for one in expand(part)]
    if not isinstance(source, str | os.PathLike):
        return [source]
    name, bundled = os.path.expanduser(source), bundled_demos()
    if name in bundled:
        return [bundled[name]]
    found = [name] if os.path.exists(name) else glob.glob(name, recursive=True)
    if not found:
        raise InputError(
            f"Demonstrations '{name}' do not exist. Give a file, a folder or a glob, or one of the "
            f"bundled sets: {', '.join(bundled)}."
        )
    paths = sorted(map(Path, found), key=natural_order)
    return [one for path in paths for one in datasets_in(path)]


def datasets_in(path: Path) -> list[Path]:
    if not path.is_dir() or folder_reader(path):
        return [path]
    if found := _datasets_below(path):
        return found
    raise InputError(f"{path} holds no demonstration files.")


def is_text(source: Any) -> bool:
    return isinstance(source, Path) and source.suffix.lower() in (*TEXT, *JSON)


def split_sidecars(sources: list[Any]) -> tuple[list[Any], list[Path]]:
    """The data, and the files that by their names only describe it."""
    described = {s.with_suffix(".json") for s in sources if isinstance(s, Path) and not is_text(s)}
    sidecars = {
        s for s in filter(is_text, sources) if s in described or _SIDECAR_STEMS.fullmatch(s.stem)
    }
    data = [s for s in sources if not (is_text(s) and s in sidecars)]
    return (data, sorted(sidecars, key=natural_order)) if data else (sources, [])


def group(sources: list[Any], chosen: ColumnMap) -> list[Any]:
    """Join files that hold one array each, and the files of one RLlib recording."""
    if len(sources) < 2 or not all(isinstance(source, Path) for source in sources):
        return sources
    given = patterns_in(chosen)
    names = {
        path: path.stem if path.stem in given else role_of_file(path.stem) or path.stem
        for path in sources
        if path.suffix == ".npy"
        or (path.suffix in TEXT and (path.stem in given or role_of_file(path.stem)))
    }
    found = set(names.values())
    if len(found) > 1 and found & {"actions", *given}:
        return _bundles(names, sources)
    if all(re.match(r"output-.*\.json|.*_\d{6}.*\.parquet", path.name) for path in sources):
        return [tuple(sources)]
    return sources


def label(source: Any) -> str:
    parts = source.values() if isinstance(source, Mapping) else source
    if isinstance(source, Mapping | tuple):
        paths = [os.fspath(part) for part in parts if isinstance(part, str | os.PathLike)]
        return " and ".join(paths[:2]) + (" and others" if paths[2:] else "") or "The arrays"
    return str(source) if isinstance(source, Path) else f"The {type(source).__name__}"


def natural_order(path: Path | str) -> list[Any]:
    """'episode_2' before 'episode_10'."""
    parts = re.split(r"(\d+)", str(path))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _datasets_below(folder: Path) -> list[Path]:
    found = []
    for path in sorted(folder.glob("[!.]*"), key=natural_order):
        if path.is_dir():
            found += [path] if folder_reader(path) else _datasets_below(path)
        elif path.suffix.lower() in BY_SUFFIX:
            found.append(path)
    return found


def _bundles(names: dict[Path, str], sources: list[Path]) -> list[dict[str, Path]]:
    """Where a name recurs, the files with the same folder and numbers belong together."""
    recurs = len(set(names.values())) < len(names)
    bundles: dict[Any, dict[str, Path]] = defaultdict(dict)
    for path, name in names.items():
        bundles[recurs and (path.parent, *re.findall(r"\d+", path.stem))][name] = path
    if sum(map(len, bundles.values())) < len(sources):
        raise InputError(
            "These files mix one-array files with others. Say which belong together, as in "
            "'demos: [{observations: FILE, actions: FILE}, ...]'."
        )
    return list(bundles.values())
