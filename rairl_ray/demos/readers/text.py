"""Delimited text as people save it: any separator, decimal commas, titles, a header or none."""

import csv
import re
import warnings
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from rairl_ray.demos.readers.table import numbers, read_frame
from rairl_ray.demos.recording import Budget, Recording
from rairl_ray.demos.roles import ColumnMap
from rairl_ray.errors import InputError

_SAMPLE_LINES = 200
_WHITESPACE, _ONE_COLUMN = r"\s+", "\x1f"
_SEPARATORS = ("\t", ";", "|", ",", _WHITESPACE, _ONE_COLUMN)
_VALUE = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|\[[^a-df-z]*\]|nan|true|false", re.I)


class _Layout(NamedTuple):
    separator: str
    decimal: str
    first_row: int
    width: int
    header: list[str] | None
    comment: str | None


def read_text_table(path: Path, chosen: ColumnMap) -> Recording:
    frame, layout = _read(path)
    if layout.header is None and not chosen:
        raise InputError(
            "It has no header that names its columns. If the actions are in another file, "
            "give both: 'demos: {observations: FILE, actions: FILE}'. Otherwise add a header, or "
            "number the columns in 'demo_columns'."
        )
    return read_frame(frame, chosen, layout.decimal)


def read_text_array(path: Path) -> np.ndarray:
    frame, layout = _read(path)
    # pandas writes its row numbers under an empty name.
    kept = [(name, column) for name, column in frame.items() if name and column.notna().any()]
    return np.column_stack([numbers(column, str(name), layout.decimal) for name, column in kept])


def _read(path: Path) -> tuple[pd.DataFrame, _Layout]:
    Budget().spend(path.name, [path.stat().st_size], 1)
    with path.open(encoding="utf-8-sig") as file:
        layout = _find_layout([line.strip("\n") for line in islice(file, _SAMPLE_LINES)])
        file.seek(0)
        for _ in range(layout.first_row):
            file.readline()
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                file,
                sep=layout.separator,
                decimal=layout.decimal,
                header=None,
                skipinitialspace=True,
                comment=layout.comment,
            )
    names = layout.header or [str(number) for number in range(layout.width)]
    frame.columns = pd.Index([*names, *[""] * frame.shape[1]][: frame.shape[1]])
    if frame.iloc[:, 0].isna().any():
        frame = frame.dropna(how="all")
    return frame, layout


def _find_layout(lines: list[str]) -> _Layout:
    """Under the right separator, the most lines are rows of values, and a header fits them."""
    candidates = [found for separator in _SEPARATORS if (found := _layout_under(separator, lines))]
    if not candidates:
        raise InputError(f"Found no row of numbers in its first {_SAMPLE_LINES} lines.")
    return max(candidates, key=lambda found: found[0])[1]


def _layout_under(separator: str, lines: list[str]) -> tuple[tuple[int, ...], _Layout] | None:
    rows = [_cells(line, separator) for line in lines]
    values = [[cell for cell in row if _VALUE.fullmatch(cell)] for row in rows]
    data = [
        index
        for index, row in enumerate(rows)
        if values[index] and 2 * len(values[index]) >= sum(map(bool, row)) and row[0][:1] != "#"
    ]
    if not data:
        return None
    width = Counter(len(rows[index]) for index in data).most_common(1)[0][0]
    if width == 1 and separator != _ONE_COLUMN:
        return None
    # A title can hold a number too, but it does not fill the row.
    usual = Counter(len(values[index]) for index in data).most_common(1)[0][0]
    first = next(index for index in data if 2 * len(values[index]) > usual)
    above = [_cells(line.lstrip("# "), separator) for line in lines[:first]]
    header = next(filter(None, (_as_header(row, rows[first]) for row in reversed(above))), None)
    if header is None and rows[first] == ["", *map(str, range(width - 1))]:
        header, first = rows[first], first + 1
    cells = [cell for index in data for cell in values[index] if not cell.startswith("[")]
    commas, points = (sum(mark in cell for cell in cells) for mark in ",.")
    fit = sum(len(values[index]) == usual and len(rows[index]) == width for index in data)
    clean = all(len(values[index]) == len(rows[index]) for index in data)
    # pandas would also cut a line at a '#' inside a remark.
    comment = "#" if any(line.startswith("#") for line in lines[first:]) else None
    layout = _Layout(separator, "," if commas > points else ".", first, width, header, comment)
    return (header is not None and fit > 0, fit, clean), layout


def _as_header(names: list[str], row: list[str]) -> list[str] | None:
    if len(names) == len(row) - 1 > 1:
        # Rows end with a separator, or begin with a row name as R writes them.
        names = ["", *names] if row[-1] else [*names, ""]
    unsplit = len(names) == 1 and re.search(r"[\t;|,]", names[0])
    fits = len(names) == len(row) and 2 * sum(map(bool, names)) >= len(row)
    return names if fits and not unsplit else None


def _cells(line: str, separator: str) -> list[str]:
    if separator == _WHITESPACE:
        return line.split()
    row = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in row]
