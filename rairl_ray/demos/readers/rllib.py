"""RLlib's recordings, read without Ray. It records actions in [-1, 1]."""

import base64
from collections.abc import Iterable
from typing import Any

import lz4.frame
import msgpack
import numpy as np

from rairl_ray.demos.readers.arrays import read_named
from rairl_ray.demos.readers.pickled import decode_pickle
from rairl_ray.demos.recording import Budget, Recording, concatenate, ending, map_arrays, stack_rows
from rairl_ray.demos.roles import ColumnMap
from rairl_ray.errors import InputError

BATCH_TYPES = ("SampleBatch", "MultiAgentBatch")
_MAX_PACKED_BYTES = 2**30


def read_batches(batches: Iterable[dict[str, Any]], chosen: ColumnMap) -> Recording:
    """Each is an object of columns, and may end in the middle of an episode."""
    budget, parts = Budget(), []
    for number, batch in enumerate(batches, 1):
        if "policy_batches" in batch:
            if len(batch["policy_batches"]) != 1:
                raise InputError(f"Line {number} holds several agents' data.")
            (batch,) = batch["policy_batches"].values()
        batch.pop("type", None)
        parts.append(read_named(batch, lambda n: _column(batch[n], n, budget), chosen))  # noqa: B023
    columns = concatenate([part.columns for part in parts])
    return Recording(columns, actions_normalized=True, unused=parts[0].unused)


def unpack_rows(column: Any, name: str) -> Any:
    """A Parquet column, which may have one packed array in each row."""
    if name == "eps_id" or isinstance(column, dict) or column.dtype != object:
        return column
    budget = Budget()
    pickles = [_decompress(text, name, budget) for text in column]
    first = decode_pickle(pickles[0], name)
    # Arrays of one shape have pickles that differ only in the values, which spares the parsing.
    if isinstance(first, np.ndarray) and pickles[0].count(raw := first.tobytes()) == 1:
        head, tail = pickles[0].split(raw)
        size = len(pickles[0])
        if all(len(p) == size and p.startswith(head) and p.endswith(tail) for p in pickles):
            values = b"".join(p[len(head) : size - len(tail)] for p in pickles)
            return np.frombuffer(values, first.dtype).reshape(-1, *first.shape)
    return stack_rows([decode_pickle(data, name) for data in pickles])


def read_episodes(items: list[bytes]) -> Recording:
    """Each item is a SingleAgentEpisode's state in msgpack, and may be a part of an episode."""
    chunks: dict[str, list[dict[str, Any]]] = {}
    for item in items:
        state = msgpack.unpackb(item, object_hook=_msgpack_array, strict_map_key=False)
        chunks.setdefault(state["id_"], []).append(state)
    episodes = []
    for states in chunks.values():
        states.sort(key=lambda state: state["t_started"])
        observations = [_buffer(state["observations"]) for state in states]
        observations[1:] = [map_arrays(lambda a: a[1:], part) for part in observations[1:]]
        episode = {"observations": concatenate(observations)} | {
            role: concatenate([_buffer(state[role]) for state in states])
            for role in ("actions", "rewards")
        }
        flags = states[-1]["is_terminated"], states[-1]["is_truncated"]
        episodes.append(episode | ending(len(episode["actions"]), *flags))
    return Recording.of_episodes(episodes, actions_normalized=True)


def _buffer(buffer: dict[str, Any]) -> Any:
    data = stack_rows(buffer["data"]) if isinstance(buffer["data"], list) else buffer["data"]
    return map_arrays(lambda array: array[buffer["lookback"] :], data)


def _msgpack_array(entry: dict[Any, Any]) -> Any:
    """msgpack-numpy's layout. Its own decoder would unpickle object arrays."""
    if b"nd" not in entry or entry.get(b"kind"):
        return entry
    values = np.frombuffer(entry[b"data"], entry[b"type"])
    return values.reshape(entry[b"shape"]) if entry[b"nd"] else values[0]


def _column(value: Any, name: str, budget: Budget) -> Any:
    if isinstance(value, str):
        value = decode_pickle(_decompress(value, name, budget), name)
    return map_arrays(np.asarray, value)


def _decompress(text: str, name: str, budget: Budget) -> bytes:
    decompressor = lz4.frame.LZ4FrameDecompressor()
    packed = base64.b64decode(text)
    # LZ4 cannot compress more than 255 to 1.
    data: bytes = decompressor.decompress(packed, min(256 * len(packed), _MAX_PACKED_BYTES))
    budget.spend(name, [len(data)], 1)
    if not decompressor.eof:
        raise InputError(f"A packed value of '{name}' is cut short, or holds more than 1 GiB.")
    return data
