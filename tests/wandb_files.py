"""Reads the files that the real W&B client writes offline: LevelDB log records of protobufs."""

import json
import struct

from wandb.proto.wandb_internal_pb2 import Record

BLOCK, HEADER, FULL, LAST = 32768, 7, 1, 4


def records(run_folder):
    (path,) = run_folder.glob("wandb/offline-run-*/*.wandb")
    data, at, pending = path.read_bytes(), HEADER, b""
    while at < len(data):
        if BLOCK - at % BLOCK < HEADER:
            at += BLOCK - at % BLOCK
        _, length, kind = struct.unpack_from("<IHB", data, at)
        pending += data[at + HEADER : at + HEADER + length]
        at += HEADER + length
        if kind in (FULL, LAST):
            yield Record.FromString(pending)
            pending = b""


def of_kind(run_folder, kind):
    return [getattr(record, kind) for record in records(run_folder) if record.HasField(kind)]


def as_dict(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def history(run_folder):
    return [as_dict(row.item) for row in of_kind(run_folder, "history")]
