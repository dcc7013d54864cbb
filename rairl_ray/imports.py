"""Importing: objects that a config names as `module:attribute`, and large libraries."""

import gc
import pkgutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from rairl_ray.errors import InputError, describe

_REGISTERED: dict[str, Any] = {}


def register(value: Any) -> str:
    """Name a class so that `import_object` finds it in this process, wherever it was defined."""
    _REGISTERED[importable_name(value)] = value
    return importable_name(value)


def import_object(name: str) -> Any:
    try:
        return _REGISTERED.get(name) or pkgutil.resolve_name(name)
    except Exception as error:
        raise InputError(f"Cannot import '{name}': {describe(error)}") from error


def importable_name(value: Any) -> str:
    named = value if hasattr(value, "__qualname__") else type(value)
    return f"{named.__module__}:{named.__qualname__}"


def add_import_paths(paths: Iterable[object]) -> None:
    sys.path.extend(path for path in map(str, paths) if path not in sys.path)


@contextmanager
def collector_paused() -> Iterator[None]:
    """A large import makes a million lasting objects, which the collector would scan many times."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
