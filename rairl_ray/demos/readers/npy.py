"""One array that holds everything, in numbered columns or in named fields."""

from pathlib import Path
from typing import Any

import numpy as np

from rairl_ray.demos.readers.arrays import read_array_file, read_named
from rairl_ray.demos.recording import Recording
from rairl_ray.demos.roles import WIDE_ROLES, ColumnMap, assign_roles, role_of_file, unused_names
from rairl_ray.errors import InputError


def read_lone_array(path: Path, chosen: ColumnMap) -> Recording:
    role = role_of_file(path.stem)
    if role and not chosen:
        lacking = "observations" if role == "actions" else "actions"
        beside = [p.name for p in path.parent.glob("*.npy") if role_of_file(p.stem) == lacking]
        raise InputError(
            f"It holds only {role}, and the {lacking} are missing. Give "
            f"{min(beside, default='their file')} as well, or the folder with both."
        )
    return read_columns(read_array_file(path), chosen)


def read_columns(array: Any, chosen: ColumnMap) -> Recording:
    """The last axis has the columns; before it are steps, or episodes and steps."""
    if isinstance(array, list):
        parts = [read_columns(episode, chosen) for episode in array]
        return Recording.of_episodes([part.columns for part in parts], unused=parts[0].unused)
    if array.dtype.names:
        return read_named(array.dtype.names, array.__getitem__, chosen)
    if array.dtype.kind not in "biuf" or array.ndim not in (2, 3):
        raise InputError(f"It holds {array.dtype} of shape {array.shape}, not rows of numbers.")
    if not chosen:
        raise InputError(
            f"It is one array of shape {array.shape}. Number its columns in 'demo_columns', such "
            "as {observations: [0, 1], actions: 2}. If the actions are in another file, give both."
        )
    names = [str(number) for number in range(array.shape[-1])]
    roles, columns = assign_roles(names, chosen), {}
    for role, found in roles.items():
        values = np.take(array, [*map(int, found)], axis=-1)
        columns[role] = values if role in WIDE_ROLES or found[1:] else values[..., 0]
    return Recording(columns, unused=unused_names(names, roles))
