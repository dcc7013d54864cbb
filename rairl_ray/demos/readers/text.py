"""Delimited text as people save it: any separator, decimal commas, titles, a header or none."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import pandas as pd

from rairl_ray.demos.readers.table import numbers, read_frame
from rairl_ray.demos.recording import Budget, Recording
from rairl_ray.demos.roles import WIDE_ROLES, ColumnMap, NoDemonstrationsError, assign_roles
from rairl_ray.errors import InputError

_SAMPLE_LINES, _CHUNK_CELLS = 200, 500_000
# Each chunk costs time for every column, however few its rows.
_FEWEST_CHUNK_ROWS = 10_000
_WHITESPACE, _ONE_COLUMN = r"\s+", "\x1f"
_SEPARATORS = ("\t", ";", "|", ",", _WHITESPACE, _ONE_COLUMN)
_VALUE = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|\[[^a-df-z]*\]|nan|true|false", re.I)
# Only a mark at the start of a cell opens a quotation: 5" is a length.
_OPEN_QUOTE = re.compile(r'(?:^|(?<=[\t;|,])) *"')
_QUOTED = re.compile(_OPEN_QUOTE.pattern + r'(?:[^"]|"")*+"')


class _Layout(NamedTuple):
    separator: str
    decimal: str
    first_row: int
    width: int
    header: list[str] | None
    comment: str | None

    @property
    def names(self) -> list[str]:
        return self.header or [str(number) for number in range(self.width)]


def read_text_table(path: Path, chosen: ColumnMap) -> Recording:
    layout = _layout_of(path)
    if layout.header is None and not chosen:
        raise InputError(
            "It has no header that names its columns. If the actions are in another file, "
            "give both: 'demos: {observations: FILE, actions: FILE}'. Otherwise add a header, or "
            "number the columns in 'demo_columns'."
        )
    roles = assign_roles(layout.names, chosen)
    narrow = {name for role in WIDE_ROLES for name in roles.get(role, ())}
    return read_frame(_read(path, layout, narrow), chosen, layout.decimal)


def read_text_array(path: Path) -> np.ndarray:
    layout = _layout_of(path)
    # pandas writes its row numbers under an empty name.
    kept = [(name, c) for name, c in _read(path, layout, set()).items() if name and c.notna().any()]
    return np.column_stack([numbers(column, str(name), layout.decimal) for name, column in kept])


def _layout_of(path: Path) -> _Layout:
    Budget().spend(path.name, [path.stat().st_size], 1)
    with path.open(encoding="utf-8-sig") as file:
        return _find_layout(list(islice(_records(file), _SAMPLE_LINES)))


def _records(file: TextIO) -> Iterator[str]:
    """Its lines, where a line break inside a quoted cell is a space."""
    while line := file.readline():
        while _OPEN_QUOTE.search(_QUOTED.sub("", line)) and (more := file.readline()):
            line = line.rstrip("\n") + " " + more
            if len(line) > csv.field_size_limit() and '"' not in more:
                raise InputError(f"A quotation mark is never closed: {line[:60]!r}.")
        yield line.rstrip("\n")


def _read(path: Path, layout: _Layout, narrow: set[str]) -> pd.DataFrame:
    """The columns in `narrow` become float32 as they are read, which halves the memory."""
    chunks = []
    with path.open(encoding="utf-8-sig") as file:
        list(islice(_records(file), layout.first_row))
        for chunk in pd.read_csv(
            file,
            sep=layout.separator,
            decimal=layout.decimal,
            header=None,
            skipinitialspace=True,
            comment=layout.comment,
            chunksize=max(_CHUNK_CELLS // layout.width, _FEWEST_CHUNK_ROWS),
            low_memory=False,
        ):
            names = [*layout.names, *[""] * chunk.shape[1]][: chunk.shape[1]]
            floats = [n for n in chunk.select_dtypes(float) if names[n] in narrow]
            chunks.append(chunk.astype(dict.fromkeys(floats, np.float32)))
    frame = pd.concat(chunks).set_axis(names, axis=1)
    return frame.dropna(how="all") if frame.iloc[:, 0].isna().any() else frame


def _find_layout(lines: list[str]) -> _Layout:
    """Under the right separator, the most lines are rows of values, and a header fits them."""
    candidates = [found for separator in _SEPARATORS if (found := _layout_under(separator, lines))]
    if not candidates:
        raise NoDemonstrationsError(f"Found no row of numbers in its first {_SAMPLE_LINES} lines.")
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
    fitting = filter(None, (_as_header(row, rows[first]) for row in reversed(above)))
    # A row of units can stand between the names and the values.
    header = max(fitting, key=lambda names: "act" in " ".join(names).lower(), default=None)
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
    if separator not in line and len(line) > csv.field_size_limit():
        return [line]
    row = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in row]
