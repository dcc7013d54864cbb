"""Atomic writes, and files that carry their format's version."""

import json
import math
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from rairl_ray.errors import InputError, describe
from rairl_ray.imports import importable_name
from rairl_ray.redaction import redacted

FORMAT_VERSION = 5
PathLike = str | os.PathLike[str]
_TEMPORARY = ".partial-"


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """A path to write a file or folder at. It becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f"{_TEMPORARY}{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield temporary
        # Without this, a power cut can keep the new name and lose the contents.
        for written in filter(Path.is_file, [temporary, *temporary.rglob("*")]):
            with written.open("r+b") as file:
                os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        _delete(temporary)


def check_new(*paths: Path | None) -> None:
    """For output that a user names: it never replaces a file, nor other output."""
    named = [path for path in paths if path]
    for index, path in enumerate(named):
        if os.path.lexists(path):
            raise InputError(f"{path} exists. Name a new file, or delete that one first.")
        if path.resolve() in map(Path.resolve, named[:index]):
            raise InputError(f"{path} is named for two kinds of output.")


def discard(path: Path) -> None:
    """Delete a folder so that no half of it is ever seen under its name."""
    _delete(path.rename(path.with_name(_TEMPORARY + path.name)))


def discard_partial(folder: Path) -> None:
    for path in folder.glob(f"{_TEMPORARY}*"):
        _delete(path)


def plain(value: Any) -> Any:
    """`value` as JSON can hold it. Code is kept by name."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value if isinstance(value, str | int | float | None) else importable_name(value)


def strict_json(row: Mapping[str, Any]) -> str:
    """With null for NaN and infinity, which most JSON readers refuse."""
    values = plain(row)
    odd = {k: None for k, v in values.items() if isinstance(v, float) and not math.isfinite(v)}
    return json.dumps(values | odd)


def write_json(path: Path, data: Mapping[str, Any]) -> None:
    """Every stored JSON file goes through here, and so none holds a secret."""
    text = json.dumps(redacted(plain({"format_version": FORMAT_VERSION, **data})), indent=1)
    with atomically(path) as temporary:
        temporary.write_text(text + "\n", encoding="utf-8")


def read_json(path: Path) -> dict[str, Any]:
    return read_versioned(path)[0]


def read_versioned(path: Path) -> tuple[dict[str, Any], int]:
    with reading(path):
        data: dict[str, Any] = json.loads(path.read_bytes())
        check_version(version := data.pop("format_version"), path)
        return data, version


def check_version(version: int, path: PathLike) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, but this release reads up to "
            f"{FORMAT_VERSION}. Upgrade rairl-ray."
        )


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    with atomically(path) as temporary:
        temporary.touch()
        # safetensors would leave the file readable by its owner alone.
        mode = temporary.stat().st_mode
        try:
            safetensors.numpy.save_file(contiguous, temporary)
        except safetensors.SafetensorError as error:
            raise OSError(f"Cannot write {path}. {error}") from error
        temporary.chmod(mode)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    with reading(path):
        return safetensors.numpy.load_file(path)


@contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Turn whatever a parser raises on a damaged file into a message that names the file."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{path} does not exist.") from None
    except Exception as error:
        raise InputError(f"Cannot read {path}. {describe(error)}") from error


def _delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
