"""Decode the fields of a protobuf message.

The makers' own classes are not used. tensorboard has ten dependencies, gRPC among them, and importing wandb starts a
client that calls out. rq needs only a dozen fields, whose numbers can never change.
"""

import struct

Fields = list[tuple[int, int | bytes]]  # Each one's number, and its integer or its bytes

_VARINT, _FIXED_64, _LENGTH_FIRST, _FIXED_32 = 0, 1, 2, 5


def fields_of(message: bytes) -> Fields:
    """Raises ValueError if the message is damaged."""
    fields: Fields = []
    at, end = 0, len(message)
    try:
        while at < end:
            key, at = (message[at], at + 1) if message[at] < 0x80 else _varint(message, at)
            kind = key & 7
            if kind in (_VARINT, _LENGTH_FIRST):
                size, at = (message[at], at + 1) if message[at] < 0x80 else _varint(message, at)
                if kind == _VARINT:
                    fields.append((key >> 3, size))
                    continue
            else:
                size = {_FIXED_64: 8, _FIXED_32: 4}[kind]
            fields.append((key >> 3, message[at : at + size]))
            at += size
    except LookupError:
        at = end + 1
    if at > end:
        raise ValueError("a record is damaged")
    return fields


def messages_in(fields: Fields, number: int) -> list[bytes]:
    """The values of a repeated field of messages or texts."""
    return [value for own, value in fields if own == number and isinstance(value, bytes)]


def as_float(value: int | bytes | None) -> float | None:
    """Read a float32 or a float64. None for anything else."""
    if not isinstance(value, bytes) or len(value) not in (4, 8):
        return None
    number: float = struct.unpack("<f" if len(value) == 4 else "<d", value)[0]
    return number


def _varint(message: bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        value |= (message[at] & 0x7F) << shift
        at += 1
        if message[at - 1] < 0x80:
            return value, at
    raise IndexError
