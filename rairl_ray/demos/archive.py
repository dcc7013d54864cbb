"""Zip archives, which are read as the folder that they hold."""

import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rairl_ray.errors import InputError

_MAX_BYTES, _MAX_FILES = 4 * 2**30, 100_000
_UNPACK = "Unpack it, and give the folder."


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """zipfile keeps to the declared sizes and to the folder, and makes no links."""
    with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as folder:
        members = archive.infolist()
        size = sum(member.file_size for member in members)
        if size > _MAX_BYTES or len(members) > _MAX_FILES:
            raise InputError(
                f"It holds {size / 2**30:,.1f} GiB in {len(members):,} files. The limits are "
                f"{_MAX_BYTES // 2**30} GiB and {_MAX_FILES:,} files. {_UNPACK}"
            )
        if any(member.flag_bits & 1 for member in members):
            raise InputError(f"It has a password. {_UNPACK}")
        archive.extractall(folder)
        yield Path(folder)
