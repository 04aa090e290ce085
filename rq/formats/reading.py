"""Pick a file's container by its first bytes and its layout by its first records, then read it."""

import codecs
import re
from collections.abc import Iterator

from rq.core.errors import listing
from rq.formats.base import NotRolloutsError, OnlyBadRecordsError, Reading, Rejected, Source, Value
from rq.formats.containers import memgen_log, parquet, torch_file, trinity_buffer
from rq.formats.containers.json_stream import json_values, starts_like_json
from rq.formats.converter import Converter
from rq.formats.frameworks import trlx
from rq.formats.layout import Layout
from rq.formats.registry import LAYOUTS

_HEAD = 1 << 16
_VALUES_TO_RECOGNISE = 50
_MAP_ADVICE = "Say where the text is with --map, as in --map output=KEY --map score=KEY"
# A head with none of these is not worth parsing to the end of its first value, which may be the whole of a huge file
_TELLING_KEYS = re.compile(
    rb'"\w*(?:input|output|prompt|response|completion|message|reward|score|step|tokens|content|columns|trace|nodes'
    rb'|eid|query|question|conversation|text|generation|trajector|evaluation)\w*"\s*:'
)


def is_database(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(len(trinity_buffer.MAGIC)) == trinity_buffer.MAGIC


def _head(source: Source) -> bytes:
    head = b""
    try:
        for chunk in source.chunks(size=_HEAD):
            head += chunk
            if len(head) >= _HEAD:
                break
    except ValueError as error:
        if not head:
            raise OSError(str(error)) from error
    source.unfinished &= not head
    return head


def _values(source: Source, is_known: bool) -> Iterator[Value]:
    head = _head(source)
    if head.startswith(trinity_buffer.MAGIC):
        return trinity_buffer.buffer_values(source)
    if head.startswith(parquet.MAGIC):
        return parquet.parquet_values(source)
    if torch_file.is_pickled(head):
        return torch_file.sample_values(source, head)
    if memgen_log.is_log(head):
        return memgen_log.log_values(source)
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or head[:2] in (b"{\0", b"\0{", b"[\0", b"\0["):
        raise NotRolloutsError("UTF-16 text; save it as UTF-8")
    if head.startswith(b"version https://git-lfs"):
        raise NotRolloutsError("a Git LFS pointer; 'git lfs pull' fetches the file")
    # A dump may open with a damaged line, but a README may quote a record
    may_hold_json = (".json" in source.name or source.was_named) and (b"\n{" in head or not head.strip())
    is_zeroed = source.name.endswith(".jsonl") and not head.strip(b"\0")  # As a crash leaves files on some disks
    if not (is_known or starts_like_json(head) or may_hold_json or is_zeroed or not head):
        raise NotRolloutsError("not a format that rq reads")
    is_promising = is_known or source.was_named or source.mapping or source.name.endswith(".jsonl")
    if not (is_promising or len(head) < _HEAD or _TELLING_KEYS.search(head)):
        raise NotRolloutsError("JSON without rollouts")
    return json_values(source)


def read(
    source: Source, reader: str | None, is_resumed: bool
) -> tuple[Layout, list[Reading], Iterator[Reading]] | None:
    """The layout, what was read to recognise it, and the rest. None if the first record is still being written.

    After each of the rest, `source.cursor` is a place to resume from. Raises NotRolloutsError and OSError.
    """
    values = _values(source, is_resumed)
    found: tuple[Layout, Converter, list[Reading]] | None
    if reader and is_resumed:
        found = LAYOUTS[reader], Converter(LAYOUTS[reader], source), []
    elif not (found := _recognise(source, values, reader)):
        return None
    layout, converter, first = found
    return layout, first, ((line, converter.convert(data), replaced) for line, data, replaced in values)


def _recognise(
    source: Source, values: Iterator[Value], reader: str | None
) -> tuple[Layout, Converter, list[Reading]] | None:
    """None if the first record is still being written."""
    seen: list[Value] = []
    faulty = None
    for value in values:
        seen.append(value)
        if layout := _layout_of(value, source, reader):
            converter = Converter(layout, source)
            items = [(line, converter.convert(data), replaced) for line, data, replaced in seen]
            if any(not isinstance(content, Rejected) for _, contents, _ in items for content in contents):
                for key in converter.missing_keys(value.data):
                    source.note(f"--map names {key}, which the first record doesn't have")
                return layout, converter, items
            faulty = (layout, converter, items) if items[-1][1] and not (reader or source.mapping) else faulty
        if len(seen) == _VALUES_TO_RECOGNISE:
            break
    else:
        if faulty:
            return faulty
        if source.unfinished and not any(isinstance(value.data, dict) for value in seen):
            return None
    rejections = [value for value in seen if isinstance(value.data, Rejected)]
    if len(rejections) == len(seen) > 0 and "tables" in source.cursor:  # A buffer, though its first blobs are bad
        layout = LAYOUTS["trinity"]
        return layout, Converter(layout, source), [(value.line, [value.data], False) for value in seen]
    if over := next((value for value in rejections if "limit of" in value.data.reason), None):
        raise OSError(f"the record at line {over.line} is {over.data.reason}")
    if len(rejections) == len(seen) > 0 and source.name.endswith(".jsonl"):
        if len(seen) < _VALUES_TO_RECOGNISE:
            raise OnlyBadRecordsError(seen)
        raise OSError(f"its first {len(seen)} records are bad; line {seen[0].line} is {seen[0].data.reason}")
    raise _why_not(source, seen)


def _layout_of(value: Value, source: Source, reader: str | None) -> Layout | None:
    if not isinstance(value.data, dict):
        return None
    if reader:
        return LAYOUTS[reader]
    return next((layout for layout in LAYOUTS.values() if layout.recognise(value.data, source)), None)


def _why_not(source: Source, seen: list[Value]) -> NotRolloutsError:
    if not seen:
        return NotRolloutsError("empty")
    if all(value.data is None for value in seen) and (source.was_named or trlx.EPOCH_FILE.fullmatch(source.name)):
        return NotRolloutsError(trlx.NULL_BUG)
    keys = {key: None for value in seen if isinstance(value.data, dict) for key in value.data}
    if not keys:
        first = seen[0]
        reason = first.data.reason if isinstance(first.data, Rejected) else "not a record"
        return NotRolloutsError("no readable records", f"Line {first.line}: {reason}")
    kind = "Parquet" if "parquet" in source.cursor else "JSON"
    return NotRolloutsError(f"{kind} without rollouts", f"Its keys: {listing(keys, 20)}. {_MAP_ADVICE}")
