"""JSON: one value, or one on each line."""

import json
import re
from collections.abc import Iterator
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

from rairl_ray.demos.readers import rllib
from rairl_ray.demos.readers.records import read_records
from rairl_ray.demos.recording import Recording
from rairl_ray.demos.roles import ColumnMap
from rairl_ray.errors import InputError

# Python's objects take about ten times the room of their text.
_MAX_BYTES = 2**30
_VALUE_START = re.compile(r"\S")


def read_json(path: Path, chosen: ColumnMap) -> Recording:
    if path.stat().st_size > _MAX_BYTES:
        raise InputError("JSON is limited to 1 GiB a file. Split it, or save it as npz.")
    values = _values(path.read_text("utf-8-sig"))
    first = next(values, None)
    if isinstance(first, dict) and first.get("type") in rllib.BATCH_TYPES:
        return rllib.read_batches(chain([first], values), chosen)
    rest = list(values)
    return read_records([first, *rest] if rest else first, chosen)


def _values(text: str) -> Iterator[Any]:
    decoder, end = json.JSONDecoder(object_pairs_hook=_object), 0
    while start := _VALUE_START.search(text, end):
        try:
            value, end = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise InputError(
                f"It is not JSON at line {error.lineno}, column {error.colno}: {error.msg}."
            ) from None
        yield value


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        keys = sorted(key for key, _ in pairs)
        twice = next(key for key, following in pairwise(keys) if key == following)
        raise InputError(f"An object has the key '{twice}' twice.")
    return found
