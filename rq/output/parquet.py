"""Write rows as Parquet, a row group at a time, with a type for every column."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, Any

from rq.core import jsontext
from rq.core.errors import import_extra
from rq.core.report import Kind, Kinds, Row
from rq.core.values import INT64

_GROUP_ROWS, _GROUP_CHARS = 50_000, 32 << 20
_EXACT_IN_A_FLOAT = range(-(2**53), 2**53)
_TYPES = {
    **dict.fromkeys((Kind.TEXT, Kind.ID, Kind.PROMPT), "text"),
    **dict.fromkeys((Kind.STEP, Kind.INTEGER), "integer"),
    **dict.fromkeys((Kind.NUMBER, Kind.LENGTH, Kind.SHARE, Kind.SIGNED, Kind.UNKNOWN), "float"),
    Kind.BOOLEAN: "boolean",
    Kind.JSON: "json",
    Kind.MESSAGES: "messages",
}


def write_parquet(kinds: Kinds, rows: Iterable[Row], file: IO[bytes], are_guessed: bool) -> None:
    """Write the rows. A column whose kind is guessed or unknown is typed by its values, unless they are all null."""
    arrow, parquet = import_extra("pyarrow", "parquet"), import_extra("pyarrow.parquet", "parquet")
    types = {column: _TYPES[kind] for column, kind in kinds.items()}
    groups: Iterable[list[Row]] = _row_groups(rows)
    with tempfile.TemporaryFile() as spool:
        if unsure := [column for column, kind in kinds.items() if are_guessed or kind is Kind.UNKNOWN]:
            seen, groups = _types_seen(unsure, groups, spool)
            types |= seen
        arrow_types = {"text": arrow.string(), "integer": arrow.int64(), "float": arrow.float64()}
        arrow_types |= {"boolean": arrow.bool_(), "json": arrow.json_(), "messages": _messages_type(arrow)}
        schema = arrow.schema([(column, arrow_types[name]) for column, name in types.items()])
        with parquet.ParquetWriter(file, schema, compression="zstd") as writer:
            for group in groups:
                arrays = [[_stored(row[column], name) for row in group] for column, name in types.items()]
                writer.write_table(arrow.table(arrays, schema=schema))


def _messages_type(arrow: Any) -> Any:
    text = arrow.string()
    call = arrow.struct({"id": text, "type": text, "function": arrow.struct({"name": text, "arguments": text})})
    return arrow.list_(
        arrow.struct({"role": text, "content": text, "tool_calls": arrow.list_(call), "tool_call_id": text})
    )


def _types_seen(
    columns: list[str], groups: Iterable[list[Row]], spool: IO[bytes]
) -> tuple[dict[str, str], Iterator[list[Row]]]:
    """Find the types of these columns, and return them with the rows.

    The schema has to be written first, so the rows wait in a temporary file meanwhile.
    """
    seen: dict[str, set[str]] = {column: set() for column in columns}
    count = 0
    for group in groups:
        pickle.dump(group, spool)
        count += 1
        for column in columns:
            seen[column].update(_type_of(row[column]) for row in group if row[column] is not None)
    spool.seek(0)
    types = {column: _common_type(found) for column, found in seen.items() if found}
    return types, (pickle.load(spool) for _ in range(count))


def _row_groups(rows: Iterable[Row]) -> Iterator[list[Row]]:
    group: list[Row] = []
    size = 0
    for row in rows:
        group.append(row)
        size += sum(len(jsontext.as_text(value)) for value in row.values() if isinstance(value, str | dict | list))
        if len(group) >= _GROUP_ROWS or size >= _GROUP_CHARS:
            yield group
            group, size = [], 0
    if group:
        yield group


def _type_of(value: object) -> str:
    if isinstance(value, str):
        return "not finite" if value in ("NaN", "Infinity", "-Infinity") else "text"
    if type(value) is int:
        return "integer" if value in _EXACT_IN_A_FLOAT else "wide integer" if value in INT64 else "json"
    if isinstance(value, bool):
        return "boolean"
    return "float" if isinstance(value, float) else "json"


def _common_type(types: set[str]) -> str:
    """The plain type that holds values of all these types without loss, or else JSON."""
    fits = {
        "boolean": {"boolean"},
        "integer": {"integer", "wide integer"},
        "text": {"text", "not finite"},
        "float": {"integer", "float", "not finite"},
    }
    return next((name for name, held in fits.items() if types <= held), "json")


def _stored(value: object, column_type: str) -> object:
    if column_type == "float" and isinstance(value, int | str):
        return float(value)
    return jsontext.dumps(value) if column_type == "json" and value is not None else value
