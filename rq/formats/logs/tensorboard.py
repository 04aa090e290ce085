"""TensorBoard's event files. A record is a length, its checksum, an `Event`, and another checksum."""

import os
import re
import struct
from collections.abc import Iterator
from functools import lru_cache

from rq.formats.logs.log_format import LogFormat, Scalars, is_a_metric
from rq.formats.logs.protobuf import as_float, fields_of, messages_in
from rq.formats.source import Source

_HEADER, _FOOTER = 12, 4
_LARGEST_OF_SCALARS = 1 << 20  # A larger record is an image or a graph
_STEP, _SUMMARY = 2, 5  # Fields of an Event
_VALUE = 1  # Of a Summary
_TAG, _SIMPLE_VALUE, _TENSOR = 1, 2, 8  # Of a Value
_TYPE, _CONTENT, _FLOATS, _DOUBLES = 1, 4, 5, 6  # Of a tensor
_ONE_FLOAT = re.compile(rb"\x09.{8}(\x10[\x80-\xff]*[\0-\x7f]|)(\x2a.{0,300}\x15)(.{4})", re.DOTALL)
_PROBE = 1234.5
_SIZE_OF_TYPE = {1: 4, 2: 8}  # Float and double


@lru_cache(maxsize=4096)
def _length_in(header: bytes) -> int | None:
    """The length of a record, or None if its checksum, a masked CRC-32C, is wrong."""
    crc = 0xFFFFFFFF
    for byte in header[:8]:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    masked = ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
    return int.from_bytes(header[:8], "little") if header[8:] == masked.to_bytes(4, "little") else None


def _recognise(source: Source, head: bytes) -> bool:
    return _length_in(head[:_HEADER]) is not None and b"brain.Event" in head[:64] and not source.is_compressed()


def _read(source: Source) -> Iterator[Scalars]:
    offset, size = source.cursor.get("offset", 0), os.path.getsize(source.path)
    with open(source.path, "rb") as file:
        file.seek(offset)
        while len(header := file.read(_HEADER)) == _HEADER:
            if (length := _length_in(header)) is None:
                raise ValueError(f"it is damaged at byte {offset:,}")
            if offset + _HEADER + length + _FOOTER > size:
                break
            event = file.read(length + _FOOTER)[:length] if length <= _LARGEST_OF_SCALARS else b""
            offset += _HEADER + length + _FOOTER
            if not event:
                file.seek(offset)
            scalars = _scalars_in(event)
            source.cursor["offset"] = offset
            if scalars:
                yield scalars
    source.unfinished = offset < size


def _scalars_in(event: bytes) -> Scalars | None:
    """Nearly every event is a time, a step and one float. Decoding each step and name only once halves the time."""
    usual = _ONE_FLOAT.fullmatch(event)
    if usual and (name := _name_in(usual[2])) and (step := _step_in(usual[1])) < 2**62:
        return step, {name: struct.unpack("<f", usual[3])[0]}
    return _decoded(event)


@lru_cache(maxsize=1 << 14)
def _name_in(summary: bytes) -> str | None:
    """The name in a summary that lacks its last four bytes, if those are its only value."""
    _, values = _decoded(summary + struct.pack("<f", _PROBE)) or (0, {})
    return next(iter(values)) if list(values.values()) == [_PROBE] else None


@lru_cache(maxsize=16)
def _step_in(field: bytes) -> int:
    return int(dict(fields_of(field)).get(_STEP, 0))


def _decoded(event: bytes) -> Scalars | None:
    fields = dict(fields_of(event))
    step, summary, values = fields.get(_STEP, 0), fields.get(_SUMMARY), {}
    for value in messages_in(fields_of(summary), _VALUE) if isinstance(summary, bytes) else ():
        own = dict(fields_of(value))
        tag, number = own.get(_TAG), _in_tensor(own[_TENSOR]) if _TENSOR in own else as_float(own.get(_SIMPLE_VALUE))
        if number is not None and isinstance(tag, bytes) and is_a_metric(name := tag.decode(errors="replace")):
            values[name] = number
    return (step, values) if values and isinstance(step, int) and step < 2**62 else None


def _in_tensor(tensor: int | bytes) -> float | None:
    """The number in a tensor of one float or double."""
    fields = dict(fields_of(tensor)) if isinstance(tensor, bytes) else {}
    content, kind = fields.get(_CONTENT) or fields.get(_FLOATS) or fields.get(_DOUBLES), fields.get(_TYPE)
    is_one_number = isinstance(content, bytes) and isinstance(kind, int) and len(content) == _SIZE_OF_TYPE.get(kind)
    return as_float(content) if is_one_number else None


TENSORBOARD = LogFormat("tensorboard", _recognise, _read)
