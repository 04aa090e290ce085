"""Read the rows of a Parquet or an Arrow file as JSON data."""

import re
from collections.abc import Iterator
from typing import Any

from rq.core import jsontext
from rq.core.data_sets import PARQUET_MARK
from rq.core.errors import Error, import_extra
from rq.formats.containers.to_json import ToJson
from rq.formats.records import Rejected
from rq.formats.source import Container, NotRolloutsError, Source, Value

_MAGIC = b"PAR1"
_FEATHER = b"ARROW1\0\0"
_ARROW_STREAM = re.compile(rb"(?s)\xff{4}...\0\x10\0\0\0")  # A mark, the schema's length and its root's offset
_ROWS_AT_ONCE = 64


def _parquet_values(source: Source, _: bytes) -> Iterator[Value]:
    parquet, arrow = _library("pyarrow.parquet", "Parquet"), _library("pyarrow", "Parquet")
    with open(source.path, "rb") as file:
        file.seek(-len(_MAGIC), 2)
        if file.read() != _MAGIC or file.tell() == len(_MAGIC):  # The footer is written last
            source.unfinished = True
            return
        try:
            reader = parquet.ParquetFile(file, arrow_extensions_enabled=True, buffer_size=1 << 20, pre_buffer=False)
            source.is_data_set = PARQUET_MARK.items() <= (reader.metadata.metadata or {}).items()
            columns = _columns_without_bytes(reader, source) if source.skips_bytes else None
            yield from _values(source, reader.iter_batches(_ROWS_AT_ONCE, columns=columns, use_threads=False), arrow)
        except (arrow.ArrowException, UnicodeDecodeError) as error:
            raise OSError(f"damaged Parquet ({str(error).strip()})") from error


def _columns_without_bytes(reader: Any, source: Source) -> list[str] | None:
    kept = [own.path for own in reader.schema if own.physical_type != "BYTE_ARRAY" or own.logical_type.type != "NONE"]
    source.has_skipped_bytes = len(kept) < len(reader.schema)
    return kept if source.has_skipped_bytes else None


def _arrow_values(source: Source, head: bytes) -> Iterator[Value]:
    """Read the stream that Hugging Face's `save_to_disk` writes. A Feather file has one too, after its first bytes."""
    arrow = _library("pyarrow", "Arrow")
    with open(source.path, "rb") as file:
        file.seek(len(_FEATHER) if head.startswith(_FEATHER) else 0)
        try:
            batches = map(_validated, arrow.ipc.open_stream(file))
            slices = (batch.slice(at, _ROWS_AT_ONCE) for batch in batches for at in range(0, len(batch), _ROWS_AT_ONCE))
            yield from _values(source, slices, arrow)
        except (arrow.ArrowException, UnicodeDecodeError) as error:
            raise OSError(f"damaged Arrow ({str(error).strip()})") from error


def _validated(batch: Any) -> Any:
    batch.validate(full=True)  # Arrow trusts a stream's offsets, so a damaged one would crash the process
    return batch


def _library(module: str, format_name: str) -> Any:
    try:
        return import_extra(module, "parquet")
    except Error as error:
        raise NotRolloutsError(f"{format_name}: {error}") from error


def _values(source: Source, batches: Iterator[Any], arrow: Any) -> Iterator[Value]:
    number = 0
    for batch in batches:
        with_json = [field for field in batch.schema if "arrow.json" in str(field.type)]
        for row in _rows(batch, arrow):
            number += 1
            if number > source.cursor.get("row", 0):
                source.cursor["row"] = number
                yield _value(number, row, with_json, arrow)


def _rows(batch: Any, arrow: Any) -> list[dict[str, Any]]:
    try:
        rows: list[dict[str, Any]] = batch.to_pylist()
    except (ValueError, OverflowError):  # Python's times have no nanoseconds, and end with the year 9999
        rows = batch.cast(arrow.schema(_with_times_as_text(field, arrow) for field in batch.schema)).to_pylist()
    return rows


def _with_times_as_text(field: Any, arrow: Any) -> Any:
    kind = field.type
    if arrow.types.is_struct(kind):
        return field.with_type(arrow.struct([_with_times_as_text(member, arrow) for member in kind]))
    if arrow.types.is_list(kind) or arrow.types.is_large_list(kind):
        return field.with_type(arrow.large_list(_with_times_as_text(kind.value_field, arrow)))
    return field.with_type(arrow.string()) if arrow.types.is_temporal(kind) else field


def _value(number: int, row: dict[str, Any], with_json: list[Any], arrow: Any) -> Value:
    to_json = ToJson()
    try:
        decoded = {field.name: _json_decoded(row[field.name], field.type, arrow) for field in with_json}
        return Value(number, to_json(row | decoded), to_json.replaced)
    except ValueError as error:
        return Value(number, Rejected.because_of(error))


def _json_decoded(value: Any, kind: Any, arrow: Any) -> Any:
    """Decode the values whose Arrow type says JSON. The text alone can't tell, since a model may well write JSON."""
    if value is None:
        return None
    if getattr(kind, "extension_name", None) == "arrow.json":
        return jsontext.loads(value)
    if arrow.types.is_struct(kind):
        return {field.name: _json_decoded(value[field.name], field.type, arrow) for field in kind}
    if isinstance(value, list) and hasattr(kind, "value_type"):
        return [_json_decoded(item, kind.value_type, arrow) for item in value]
    return value


PARQUET = Container("Parquet", lambda head: head.startswith(_MAGIC), _parquet_values)
ARROW = Container("Arrow", lambda head: bool(head.startswith(_FEATHER) or _ARROW_STREAM.match(head)), _arrow_values)
