"""Tables with one row for each step."""

import re
from typing import Any

import numpy as np
import pandas as pd

from rairl_ray.demos.readers.arrays import read_named
from rairl_ray.demos.recording import Recording, stack_rows
from rairl_ray.demos.roles import ColumnMap, assign_roles
from rairl_ray.errors import InputError

_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def read_frame(frame: pd.DataFrame, chosen: ColumnMap, decimal: str = ".") -> Recording:
    names = [str(name).strip() for name in frame.columns]
    roles = assign_roles(names, chosen)
    columns = {name: c for name, (_, c) in reversed([*zip(names, frame.items(), strict=True)])}

    def fetch(name: str) -> Any:
        column = columns[name]
        if [name] != roles.get("episode_ids"):
            return numbers(column, name, decimal)
        if column.isna().any():
            raise InputError(f"'{name}' has no value in row {column.isna().argmax()}.")
        return pd.factorize(column)[0]

    return read_named(names, fetch, chosen)


def numbers(column: pd.Series, name: str, decimal: str) -> Any:
    """Cells may hold numbers, arrays, or text for either."""
    if pd.api.types.is_numeric_dtype(column) or column.empty:
        return column.to_numpy()
    if isinstance(column.iloc[0], np.ndarray | list | tuple | dict):
        return stack_rows(column.tolist(), name)
    rows = []
    for row, cell in enumerate(column):
        try:
            rows.append(np.nan if pd.isna(cell) else _parse(str(cell), decimal))
            if np.shape(rows[-1]) != np.shape(rows[0]):
                raise ValueError
        except ValueError:
            raise InputError(
                f"'{name}' has {str(cell)[:60]!r} in row {row}, which is not a number like the "
                f"others (with '{decimal}' as the decimal mark)."
            ) from None
    return np.array(rows)


def _parse(text: str, decimal: str) -> float | list[float]:
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    if text.startswith("[") and text.endswith("]"):
        return [float(item) for item in re.findall(r"[^\s,\[\]]+", text)]
    if decimal == "," and "." in text:
        raise ValueError
    return float(_WORDS.get(text.lower(), text.replace(decimal, ".")))
