"""Nested lists and objects, with a record for each step or for each episode."""

import re
from contextlib import suppress
from typing import Any

import numpy as np

from rairl_ray.demos.readers.arrays import read_named
from rairl_ray.demos.readers.npy import read_columns
from rairl_ray.demos.recording import END_FLAGS, Recording, concatenate, stack_rows
from rairl_ray.demos.roles import (
    ColumnMap,
    NoDemonstrationsError,
    assign_roles,
    names_nested,
    unused_names,
)
from rairl_ray.demos.sources import natural_order
from rairl_ray.errors import InputError

Record = dict[str, Any]
_PAIR = {"observations": "0", "actions": "1"}


def read_records(node: Any, chosen: ColumnMap) -> Recording:
    if isinstance(node, dict):
        if inner := _wrapped(node, chosen):
            keys, parts = inner
            recording = read_records(parts, chosen)
            recording.unused += [key for key in node if key not in keys]
            return recording
        # pandas writes each column as an object from row numbers to values.
        node = [{key: _by_row_number(value) for key, value in node.items()}]
    if not (isinstance(node, list) and node and _nested(node[0])):
        raise NoDemonstrationsError("It holds no steps.")
    for number, item in enumerate(node):
        if type(item) is not type(node[0]):
            raise InputError(f"Entry {number} is not of the same kind as entry 0.")
    if isinstance(node[0], dict):
        if not _wrapped(node[0], chosen):
            return _read_objects(node, chosen)
    elif not any(isinstance(part, dict) for part in node[0]):
        if not chosen and all(len(item) == 2 for item in node):
            return _read_objects([dict(zip("01", item, strict=True)) for item in node], _PAIR)
        if (array := _rectangular(node)) is not None and not _holds_pairs(array, chosen):
            return read_columns(array, chosen)
        if not _same_shapes(node[0]):
            return _read_objects([{str(n): v for n, v in enumerate(i)} for i in node], chosen)
    return Recording.join([read_records(item, chosen) for item in node if item])


def _nested(value: Any) -> bool:
    return isinstance(value, list | dict)


def _rectangular(rows: list[Any]) -> np.ndarray | None:
    with suppress(ValueError, TypeError):
        return np.array(rows, np.float64)
    return None


def _holds_pairs(array: np.ndarray, chosen: ColumnMap) -> bool:
    return not chosen and array.ndim > 2 and array.shape[2] == 2


def _same_shapes(parts: list[Any]) -> bool:
    """As the steps of an episode have, and the fields of a record do not."""
    return len({len(part) if _nested(part) else None for part in parts}) == 1


def _by_row_number(value: Any) -> Any:
    numbered = isinstance(value, dict) and value and all(map(str.isdigit, value))
    return list(value.values()) if numbered else value


def _wrapped(node: Record, chosen: ColumnMap) -> tuple[list[str], Any] | None:
    """The keys under which an object keeps its records, and those, if it is no record itself."""
    with suppress(InputError):
        roles = assign_roles(_leaves(node) if names_nested(chosen) else node, chosen)
        # 'obs_size' and 'action_names' describe the records.
        if re.fullmatch(r"[a-z]+_?\d*", roles["actions"][0], re.I) or "actions" in chosen:
            return None
    numbered = [key for key in node if re.fullmatch(r"\D*\d+", key) and _nested(node[key])]
    if len(numbered) == len(node) > 0:
        return numbered, [node[key] for key in sorted(numbered, key=natural_order)]
    holding = [key for key, value in node.items() if _holds_records(key, value, chosen)]
    if holding[1:]:
        raise InputError(f"Both '{holding[0]}' and '{holding[1]}' hold steps. Save them apart.")
    return (holding, node[holding[0]]) if holding else None


def _holds_records(key: str, value: Any, chosen: ColumnMap) -> bool:
    while isinstance(value, list) and value and _nested(value[0]):
        if isinstance(value[0], list) and key in ("episodes", "trajectories", "steps", "data"):
            return True
        value = value[0]
    if not isinstance(value, dict):
        return False
    with suppress(InputError):
        return bool(assign_roles(_leaves(value) if names_nested(chosen) else value, chosen))
    return _wrapped(value, chosen) is not None


def _leaves(record: Record) -> Record:
    """With 'info/speed' beside 'info'."""
    inner = {k: _leaves(value) for k, value in record.items() if isinstance(value, dict)}
    return record | {f"{k}/{n}": leaf for k, part in inner.items() for n, leaf in part.items()}


def _read_objects(records: list[Record], chosen: ColumnMap) -> Recording:
    if names_nested(chosen):
        records = [*map(_leaves, records)]
    names = [*dict.fromkeys(name for record in records for name in record)]
    roles = assign_roles(names, chosen)
    if not _are_episodes(records, roles):
        return read_named(names, lambda n: stack_rows([r.get(n) for r in records], n), chosen)
    episodes = [_episode(record, number, roles) for number, record in enumerate(records)]
    # Rows that number their own episodes can be batches of any length.
    if "episode_ids" in episodes[0].columns:
        recording = Recording(concatenate([episode.columns for episode in episodes]))
    else:
        recording = Recording.join(episodes)
    recording.parts, recording.unused = episodes[0].parts, unused_names(names, roles)
    return recording


def _are_episodes(records: list[Record], roles: dict[str, list[str]]) -> bool:
    def first(role: str, record: Record) -> Any:
        value = record.get(roles[role][0]) if role in roles else None
        while isinstance(value, dict) and value:
            value = next(iter(value.values()))
        return value

    observations, actions, rewards = (
        first(role, records[0]) for role in ("observations", "actions", "rewards")
    )
    if not (isinstance(observations, list) and isinstance(actions, list) and observations):
        return False
    if len(records) == 1 or (isinstance(rewards, list) and len(rewards) > 1):
        return True
    if len(observations) - len(actions) not in (0, 1):
        return False
    # A step can hold a matrix, with as many rows as its action has numbers.
    if _nested(observations[0]) and roles["actions"] != ["action"]:
        return True
    return all(
        len({len(value) for r in records if isinstance(value := first(role, r), list)}) > 1
        for role in ("observations", "actions")
    )


def _episode(record: Record, number: int, roles: dict[str, list[str]]) -> Recording:
    for name in (name for found in roles.values() for name in found if name not in record):
        raise InputError(f"Episode {number} has no '{name}'.")

    def column(value: Any, name: str) -> Any:
        if isinstance(value, dict):
            return {key: column(part, f"{name}/{key}") for key, part in value.items()}
        return stack_rows(value, name) if value else np.zeros(0)

    by_step = {role: found for role, found in roles.items() if _nested(record[found[0]])}
    try:
        names = [name for found in by_step.values() for name in found]
        episode = read_named(names, lambda name: column(record[name], name), by_step)
    except InputError as error:
        raise InputError(f"In episode {number}: {error}") from None
    last = np.arange(len(episode.columns["actions"]))[::-1] == 0
    for role in set(END_FLAGS) & (set(roles) - set(by_step)):
        if (flag := record[roles[role][0]]) not in (0, 1):
            raise InputError(f"Episode {number} has {flag!r} for '{roles[role][0]}'.")
        episode.columns[role] = last & bool(flag)
    return episode
