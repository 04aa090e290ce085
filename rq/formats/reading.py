"""Pick a file's container by its first bytes and its layout by its first records, then read it."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from rq.core.data_sets import is_marked_json
from rq.core.report import Row
from rq.core.wording import listing
from rq.formats import guesses
from rq.formats.containers.delimited import CSV, is_csv
from rq.formats.containers.json_stream import JSON
from rq.formats.converter import SHAPE_ERRORS, Converter
from rq.formats.homemade.key_names import guess_keys
from rq.formats.homemade.nesting import find_records, first_row, own_keys
from rq.formats.layout import Layout
from rq.formats.records import Record, Rejected
from rq.formats.registry import CONTAINERS, LAYOUTS
from rq.formats.source import Container, ConvertedValue, NotRolloutsError, OnlyBadRecordsError, Source, Value
from rq.formats.suggestions import suggest_options

_HEAD, _MAGIC_BYTES = 1 << 16, 256
_VALUES_TO_RECOGNISE, _MOST_EXAMPLES = 50, 30
# A head with none of these is not worth parsing to the end of its first value, which may be the whole of a huge file
_ROLLOUT_KEYS = re.compile(
    rb'"[\w -]{0,40}(?:input|output|prompt|response|completion|message|reward|score|step|tokens|content|columns|trace'
    rb'|nodes|eid|query|question|conversation|text|generat|traj|evaluation|result|sample|rollout)[\w -]{0,40}"\s*:',
    re.IGNORECASE,
)


class OpenedFile(NamedTuple):
    layout: Layout
    first: list[ConvertedValue]  # What was read to recognise it
    rest: Iterator[ConvertedValue]  # After each of these, the source's cursor is a place to resume from


def container_of(path: str) -> Container:
    """Return the container that a file's first bytes show, or JSON if they show none."""
    head = b""
    with suppress(ValueError):  # Damaged compression, which reading reports
        head = next(Source(path).chunks(size=_MAGIC_BYTES), b"")
    return _container(head) or JSON


def _container(head: bytes) -> Container | None:
    return next((container for container in CONTAINERS if container.starts(head)), None)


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


def read(source: Source, reader: str | None, is_resumed: bool) -> OpenedFile | None:
    """Recognise a file's layout and begin to read it, or return None if its first record is still being written.

    Raises NotRolloutsError and OSError.
    """
    values = plain_values(source, is_resumed)
    if reader and is_resumed:
        return _opened(Converter(LAYOUTS[reader], source), [], values)
    assert source.container
    return _recognise(source, source.container, values, reader)


def plain_values(source: Source, is_resumed: bool = False) -> Iterator[Value]:
    """Return a file's JSON values, whether or not they are rollouts. Raises NotRolloutsError and OSError."""
    head = _head(source)
    container = source.container = _container(head) or (CSV if is_csv(source, head) else JSON)
    if container is JSON:
        _check_worth_parsing(source, head, is_resumed)
        source.is_data_set = is_marked_json(head)
    return container.values(source, head)


def _check_worth_parsing(source: Source, head: bytes, is_known: bool) -> None:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or head[:2] in (b"{\0", b"\0{", b"[\0", b"\0["):
        raise NotRolloutsError("UTF-16 text; save it as UTF-8")
    if head.startswith(b"version https://git-lfs"):
        raise NotRolloutsError("a Git LFS pointer; 'git lfs pull' fetches the file")
    # A dump may open with a damaged line, but a README may quote a record
    may_hold_json = (".json" in source.name or source.was_named) and (b"\n{" in head or not head.strip())
    is_zeroed = source.name.endswith(".jsonl") and not head.strip(b"\0")  # As a crash leaves files on some disks
    if not (is_known or JSON.starts(head) or may_hold_json or is_zeroed or not head):
        raise NotRolloutsError("not a format that rq reads")
    is_promising = is_known or source.was_named or source.mapping or source.name.endswith(".jsonl")
    if not (is_promising or len(head) < _HEAD or _ROLLOUT_KEYS.search(head)):
        raise NotRolloutsError("JSON without rollouts")


def _opened(converter: Converter, first: list[ConvertedValue], values: Iterator[Value]) -> OpenedFile:
    rest = guesses.apply_guesses(map(converter.convert, values), converter.source, converter.layout)
    return OpenedFile(converter.layout, first, rest)


def _recognise(source: Source, container: Container, values: Iterator[Value], reader: str | None) -> OpenedFile | None:
    seen: list[Value] = []
    faulty = None  # Of a known layout, though every record so far was rejected
    for value in islice(values, _VALUES_TO_RECOGNISE):
        if source.is_data_set and not reader:
            raise NotRolloutsError("a data set that rq exported; --reader generic reads it all the same")
        seen.append(value)
        if isinstance(value.data, dict) and (found := _layout_of(value.data, source, reader)):
            layout, row = found
            converter = Converter(layout, source)
            converted = list(map(converter.convert, seen))
            if any(not isinstance(content, Rejected) for reading in converted for content in reading.contents):
                _note_what_was_guessed(source)
                missing_keys = converter.missing_keys(row)
                records = guesses.make_guesses(converted, map(converter.convert, values), source, layout)
                _note_unused_options(source, records, missing_keys)
                return _opened(converter, converted, values)
            if converted[-1].contents and not (reader or source.mapping):
                faulty = _opened(converter, converted, values)
    if len(seen) < _VALUES_TO_RECOGNISE:
        if faulty:
            return faulty
        if source.unfinished and not any(isinstance(value.data, dict) for value in seen):
            return None
    if container.reader and _are_all_rejected(seen):
        converter = Converter(LAYOUTS[container.reader], source)
        return _opened(converter, list(map(converter.convert, seen)), values)
    raise _refusal(source, container, seen)


def _are_all_rejected(seen: list[Value]) -> bool:
    return bool(seen) and all(isinstance(value.data, Rejected) for value in seen)


def _layout_of(value: Row, source: Source, reader: str | None) -> tuple[Layout, Row] | None:
    """Return the layout of a value and its first row, and note in the cursor how to read the other values alike."""
    source.cursor.pop("records", None)
    source.cursor.pop("keys", None)
    if not source.has_types:
        value = {key: cell or "" for key, cell in value.items()}
    layout = None if source.records else _known_layout(value, source, reader)
    row: Row | None = value
    if layout is None and (path := source.records or find_records(value, source)):
        source.cursor["records"] = path
        row = first_row(value, path, source)
        layout = None if row is None else _known_layout(row, source, reader)
    if layout is None or row is None:
        return None
    if layout.rows and (layout.is_homemade or source.mapping):
        with suppress(*SHAPE_ERRORS):
            row = next(iter(layout.rows(row, Source(source.path, container=source.container))), row)
    if layout.is_homemade and isinstance(row, dict):
        guessed = guess_keys(row, own_keys(row))
        taken = set(source.mapping.values())
        source.cursor["keys"] = {n: key for n, key in guessed.items() if n not in source.mapping and key not in taken}
    return layout, row


def _known_layout(row: Row, source: Source, reader: str | None) -> Layout | None:
    if reader:
        return LAYOUTS[reader]
    return next((layout for layout in LAYOUTS.values() if layout.recognise(row, source)), None)


def _note_what_was_guessed(source: Source) -> None:
    if "records" in source.cursor and not source.records:
        source.note(f"the rollouts are taken to be the list at {source.cursor['records']}; --records names another")
    if guessed := [f"{name} from '{key}'" for name, key in source.cursor.get("keys", {}).items() if key]:
        source.note(f"read {', '.join(guessed)}; --map FIELD=KEY chooses otherwise")


def _note_unused_options(source: Source, records: list[Record], missing_keys: list[str]) -> None:
    for key in missing_keys:
        source.note(f"--map names {key}, which the first record doesn't have")
    if source.step is not None and any(record.step != source.step for record in records):
        source.note("--step is for records without a step, and these have their own")
    for name, key in source.mapping.items() if records else ():
        field = "output" if name == "messages" else name
        if key not in missing_keys and all(getattr(record, field) is None for record in records):
            source.note(f"--map {name}={key} gives no {name} in any of the first records")


def _refusal(source: Source, container: Container, seen: list[Value]) -> Exception:
    if not seen:
        return NotRolloutsError("empty")
    for value in seen:
        if isinstance(value.data, Rejected) and value.data.is_over_limit:
            return OSError(f"the record at line {value.line} is {value.data.reason}")
    first = seen[0]
    if _are_all_rejected(seen) and source.name.endswith(".jsonl"):
        if len(seen) < _VALUES_TO_RECOGNISE:
            return OnlyBadRecordsError(seen)
        return OSError(f"its first {len(seen)} records are bad; line {first.line} is {first.data.reason}")
    for layout in LAYOUTS.values():
        if layout.explain_refusal and (known_fault := layout.explain_refusal(source, seen)):
            return NotRolloutsError(known_fault)
    records = [value.data for value in seen if isinstance(value.data, dict)]
    if not any(records):
        reason = first.data.reason if isinstance(first.data, Rejected) else "not a record"
        return NotRolloutsError("no readable records", f"Line {first.line}: {reason}")
    advice = suggest_options(records, source)
    detail = f"Its keys: {listing(advice.keys, 20)}."
    if advice.examples:
        detail = "Its keys:" + "".join(f"\n  {line}" for line in advice.examples[:_MOST_EXAMPLES]) + "\n"
    if mapped := source.mapping.get("output") or source.mapping.get("messages"):
        detail = f"--map names {mapped}, which no record has. {detail}"
    if source.records and first_row(records[0], source.records, source) is None:
        detail = f"--records names {source.records}, where there is no list. {detail}"
    return NotRolloutsError(f"{container.name} without rollouts", detail, advice.options)
