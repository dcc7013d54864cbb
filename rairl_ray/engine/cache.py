"""Compiled libraries, kept between runs."""

import hashlib
import os
import shutil
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock

from rairl_ray.files import atomically


def cached_library(name: str, build: Callable[[], str]) -> Path:
    """The library called `name`, from the cache if that has it whole, and else from `build`."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rairl-ray"
    if found := _find_whole(cache, name):
        return found
    with ExitStack() as held:
        # A cache that cannot be written costs only time.
        with suppress(OSError):
            cache.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Trials that start together compile once.
            held.enter_context(FileLock(cache / f"{name}.lock"))
        if found := _find_whole(cache, name):
            return found
        built = Path(build())
        # A process loads each path once, and the compiler reuses a path when only constants differ.
        library = built.replace(built.with_name(f"{name}-{_digest(built)}.so"))
        with suppress(OSError), atomically(cache / library.name) as temporary:
            shutil.copyfile(library, temporary)
        return library


def _find_whole(cache: Path, name: str) -> Path | None:
    """Loading a damaged library can end the process, so each file's name has its digest."""
    for path in cache.glob(f"{name}-*.so"):
        with suppress(OSError):
            if path.stem == f"{name}-{_digest(path)}":
                return path
            path.unlink()
    return None


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]
