"""The history in a W&B run's `.wandb` file, which has records cut into fragments that fit blocks of 32 KiB."""

import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from rq.formats.logs.log_format import LogFormat, Scalars, is_a_metric, step_in
from rq.formats.logs.protobuf import as_float, fields_of, messages_in
from rq.formats.source import Source

_MAGIC, _BLOCK, _LARGEST_RECORD = b":W&B\xe1\xbe\x00", 1 << 15, 64 << 20
_FRAGMENT = struct.Struct("<IHB")  # Its checksum, length and type
_WHOLE, _LAST = 1, 4
_HISTORY = 2  # A field of a Record
_ITEM, _STEP = 1, 2  # Of a HistoryRecord
_KEY, _NESTED_KEY, _BOOLEAN, _INTEGER, _NUMBER, _JSON = 1, 2, 4, 5, 6, 16  # Of a HistoryItem


def _recognise(source: Source, head: bytes) -> bool:
    return head.startswith(_MAGIC) and not source.is_compressed()


def _read(source: Source) -> Iterator[Scalars]:
    with open(source.path, "rb") as file:
        file.seek(source.cursor.setdefault("offset", len(_MAGIC)))
        while (record := _next_record(file)) is not None:
            found = [_scalars_in(history) for history in messages_in(fields_of(record), _HISTORY)]
            source.cursor["offset"] = file.tell()
            yield from filter(None, found)
    source.unfinished = source.cursor["offset"] + _FRAGMENT.size <= os.path.getsize(source.path)


def _next_record(file: BinaryIO) -> bytes | None:
    """Join the fragments of a record, or return None if they have not all been written."""
    record = bytearray()
    while len(record) <= _LARGEST_RECORD:
        if (left := -file.tell() % _BLOCK) < _FRAGMENT.size:  # Padding
            file.seek(left, os.SEEK_CUR)
        header = file.read(_FRAGMENT.size)
        if len(header) < _FRAGMENT.size or not any(header):
            return None
        checksum, length, kind = _FRAGMENT.unpack(header)
        if len(data := file.read(length)) < length:
            return None
        if zlib.crc32(bytes([kind]) + data) != checksum:
            break
        record += data
        if kind in (_WHOLE, _LAST):
            return bytes(record)
    raise ValueError(f"it is damaged before byte {file.tell():,}")


def _scalars_in(history: bytes) -> Scalars | None:
    fields, values = fields_of(history), {}
    for item in map(fields_of, messages_in(fields, _ITEM)):
        name = b".".join(messages_in(item, _KEY) or messages_in(item, _NESTED_KEY)).decode(errors="replace")
        if (number := _number_in(dict(item))) is not None:
            values[name] = number
    own_steps = [dict(fields_of(step)).get(1, 0) for step in messages_in(fields, _STEP)]
    step = step_in({"_step": own_steps[0]} | values if own_steps else values)
    values = {name: value for name, value in values.items() if is_a_metric(name)}
    return (step, values) if step is not None and values else None


def _number_in(item: dict[int, int | bytes]) -> float | None:
    if isinstance(text := item.get(_JSON), bytes):
        with suppress(ValueError):  # Python reads NaN and Infinity too, and refuses a text in quotes
            return float({b"true": b"1", b"false": b"0"}.get(text, text))
    if isinstance(zigzag := item.get(_INTEGER), int):
        return float(zigzag >> 1 ^ -(zigzag & 1))
    return float(flag) if isinstance(flag := item.get(_BOOLEAN), int) else as_float(item.get(_NUMBER))


WANDB = LogFormat("wandb", _recognise, _read)
