"""Giving an environment, on any node, the directory, code and files that it was checked with."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from rairl_ray.errors import InputError
from rairl_ray.experiments.own_code import Module, is_installed, same_code
from rairl_ray.imports import add_import_paths

_watching: list[set[Path]] = []


@dataclass(frozen=True)
class Workplace:
    """`files` are those that the environment read. `stored` has a copy of each of `modules`."""

    directory: Path
    files: frozenset[Path]
    modules: tuple[Module, ...]
    stored: Path

    @property
    def import_paths(self) -> list[str]:
        """The originals come first, since only they have the files that lie beside the code."""
        return [*dict.fromkeys(str(module.root) for module in self.modules), str(self.stored)]

    def enter(self) -> None:
        _enter(self)


@contextmanager
def files_read() -> Iterator[set[Path]]:
    """The files that Python opens meanwhile, other than code and what comes with a library."""
    _listen()
    opened: set[Path] = set()
    _watching.append(opened)
    try:
        yield opened
    finally:
        _watching.pop()
    opened -= {path for path in opened if not _is_own_data(path)}


@cache
def _enter(place: Workplace) -> None:
    # Where the directory does not exist, an environment that reads nothing from it still runs.
    with suppress(OSError):
        os.chdir(place.directory)
    own = [str(place.directory), *place.import_paths]
    for file in sorted(place.files):
        nearby = not file.is_absolute() or any(file.is_relative_to(folder) for folder in own)
        if nearby and not (place.directory / file).exists():
            raise InputError(
                f"The environment reads {place.directory / file}, which node {os.uname().nodename} "
                "does not have. Keep it in a folder that every node mounts at the same path."
            )
    edited = [m for m in place.modules if not same_code(m.path, place.stored / m.name)]
    if not edited:
        add_import_paths(place.import_paths)
        return
    folders = {module.path.parent for module in place.modules}
    if beside := [file for file in sorted(place.files) if folders & set(file.parents)]:
        raise InputError(
            f"On node {os.uname().nodename}, {edited[0].path} is not as it was when the run "
            f"started, and the stored copy does not have {beside[0]} beside it."
        )
    sys.path.insert(0, str(place.stored))


@cache
def _listen() -> None:
    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _watching and not isinstance(arguments[0], int):
            path, _, flags = arguments
            if not flags & os.O_CREAT:
                _watching[-1].add(Path(os.fsdecode(path)))

    sys.addaudithook(note)


def _is_own_data(path: Path) -> bool:
    # Libraries keep their caches in hidden folders, which each node fills for itself.
    cached = path.is_absolute() and any(part.startswith(".") for part in path.parent.parts)
    system = path.is_relative_to("/proc") or path.is_relative_to("/sys")
    code = path.suffix in (".py", ".pyc") or is_installed(path)
    return not (cached or system or code) and path.is_file()
