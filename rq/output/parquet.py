"""Write rows as Parquet, a row group at a time, with a type for every column."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO

from rq.core import jsontext
from rq.core.data_sets import PARQUET_MARK
from rq.core.errors import import_extra
from rq.core.report import Kind, Kinds, Row
from rq.core.values import INT64

_GROUP_ROWS, _GROUP_CHARS = 50_000, 32 << 20
_EXACT_IN_A_FLOAT = range(-(2**53), 2**53)
_TYPES = {
    **dict.fromkeys((Kind.TEXT, Kind.ID, Kind.PROMPT), "text"),
    **dict.fromkeys((Kind.STEP, Kind.INTEGER), "integer"),
    **dict.fromkeys((Kind.NUMBER, Kind.METRIC, Kind.LENGTH, Kind.SHARE, Kind.SIGNED, Kind.UNKNOWN), "float"),
    Kind.BOOLEAN: "boolean",
    Kind.JSON: "json",
    Kind.MESSAGES: "messages",
}


def write_parquet(kinds: Kinds, rows: Iterable[Row], file: IO[bytes], are_guessed: bool, is_data_set: bool) -> None:
    """Write the rows. A column whose kind is guessed or unknown is typed by its values, unless they are all null."""
    arrow, parquet = import_extra("pyarrow", "parquet"), import_extra("pyarrow.parquet", "parquet")
    types = {column: _TYPES[kind] for column, kind in kinds.items()}
    groups: Iterable[list[Row]] = _row_groups(rows)
    with tempfile.TemporaryFile() as spool:
        if unsure := [column for column, kind in kinds.items() if are_guessed or kind in (Kind.UNKNOWN, Kind.MESSAGES)]:
            seen, groups = _types_seen({column: kinds[column] for column in unsure}, groups, spool)
            types |= seen
        arrow_types = {"text": arrow.string(), "integer": arrow.int64(), "float": arrow.float64()}
        arrow_types |= {"boolean": arrow.bool_(), "json": arrow.json_(), "messages": arrow.list_(arrow.json_())}
        arrow_types["plain messages"] = arrow.list_(arrow.struct({"role": arrow.string(), "content": arrow.string()}))
        schema = arrow.schema([(column, arrow_types[name]) for column, name in types.items()])
        plain_types = arrow_types | {"messages": arrow.list_(arrow.string())}  # Arrow can't build a list of JSON
        plain_schema = arrow.schema([(column, plain_types[name]) for column, name in types.items()])
        with parquet.ParquetWriter(file, schema, compression="zstd") as writer:
            for group in groups:
                arrays = [[_stored(row[column], name) for row in group] for column, name in types.items()]
                writer.write_table(arrow.table(arrays, schema=plain_schema).cast(schema))
            if is_data_set:
                writer.add_key_value_metadata(PARQUET_MARK)


def _types_seen(
    columns: Kinds, groups: Iterable[list[Row]], spool: IO[bytes]
) -> tuple[dict[str, str], Iterator[list[Row]]]:
    """Find the types of these columns, and return them with the rows.

    The schema has to be written first, so the rows wait in a temporary file meanwhile.
    """
    seen: dict[str, set[str]] = {column: set() for column in columns}
    count = 0
    for group in groups:
        pickle.dump(group, spool)
        count += 1
        for column, kind in columns.items():
            type_of = _type_of_messages if kind is Kind.MESSAGES else _type_of
            seen[column].update(type_of(row[column]) for row in group if row[column] is not None)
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


def _type_of_messages(messages: list[Row]) -> str:
    """Messages that differ in their keys are kept as JSON.

    A struct would give each of them every key, and chat templates take a null `tool_calls` for a call.
    """
    are_plain = all(own.keys() == {"role", "content"} and isinstance(own["content"], str) for own in messages)
    return "plain messages" if are_plain else "messages"


def _common_type(types: set[str]) -> str:
    """The plain type that holds values of all these types without loss, or else JSON."""
    fits = {
        "boolean": {"boolean"},
        "integer": {"integer", "wide integer"},
        "text": {"text", "not finite"},
        "float": {"integer", "float", "not finite"},
        "plain messages": {"plain messages"},
        "messages": {"plain messages", "messages"},
    }
    return next((name for name, held in fits.items() if types <= held), "json")


def _stored(value: object, column_type: str) -> object:
    if column_type == "float" and isinstance(value, int | str):
        return float(value)
    if column_type == "messages" and isinstance(value, list):
        return list(map(jsontext.dumps, value))
    return jsontext.dumps(value) if column_type == "json" and value is not None else value
