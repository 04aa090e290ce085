"""Build pieces of SQL that are right for any values, however many there are."""

import math
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count, islice
from typing import TypeVar

import orjson

IN_LIST = "IN (SELECT value FROM json_each(?))"
CHUNK_ROWS = 2048
_ROWS_PER_STATEMENT = 64
_temporary_numbers = count()
Item = TypeVar("Item")


def as_list(values: Iterable[int | str]) -> str:
    """Turn values into the parameter that IN_LIST takes."""
    return orjson.dumps(list(values)).decode()


def in_refs(refs: Iterable[int]) -> str:
    return f"IN ({','.join(map(str, refs))})"


def in_table(table: str) -> str:
    return f"IN (SELECT ref FROM {table})"


def for_refs(select: str, refs: list[int], counted_from: int = 0) -> tuple[str, Sequence[object]]:
    """Limit a SELECT to these refs, and return it with its parameters.

    The table's own refs are `counted_from` lower.
    """
    first, last = min(refs, default=0), max(refs, default=0)
    if last - first + 1 == len(refs):
        return f"{select} WHERE ref BETWEEN ? AND ?", [first - counted_from, last - counted_from]
    return f"{select} WHERE ref IN (SELECT value - ? FROM json_each(?))", [counted_from, as_list(refs)]


def insert_many(db: sqlite3.Connection, table: str, columns: Mapping[str, Sequence[object]]) -> int:
    """Insert many rows with each statement, since SQLite opens every index anew for each. Returns how many went in."""
    row = "(" + ", ".join("CAST(? AS TEXT)" if name == "output" else "?" for name in columns) + ")"
    sql = f"INSERT OR IGNORE INTO {table} ({', '.join(columns)}) VALUES "
    width = len(columns)
    values: list[object] = [None] * sum(map(len, columns.values()))
    for place, column in enumerate(columns.values()):
        values[place::width] = column
    at_once = min(_ROWS_PER_STATEMENT, db.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER) // width)
    whole = len(values) - len(values) % (at_once * width)
    many = (values[start : start + at_once * width] for start in range(0, whole, at_once * width))
    single = (values[start : start + width] for start in range(whole, len(values), width))
    return db.executemany(sql + ", ".join([row] * at_once), many).rowcount + db.executemany(sql + row, single).rowcount


def literal(value: str | float) -> str:
    if isinstance(value, str):
        return f"CAST(x'{value.encode().hex()}' AS TEXT)" if "\0" in value else "'" + value.replace("'", "''") + "'"
    if math.isinf(value):
        return "9e999" if value > 0 else "-9e999"
    return repr(value)


def identifier(name: str) -> str:
    """Quote a name with backticks.

    SQLite would read an unknown "name" as a string, but an unknown `name` is an error.
    """
    return "`" + name.replace("`", "``") + "`"


def starts_with(expression: str, prefix: str) -> str:
    """SQL for whether an expression starts with a prefix, as a range that an index can answer.

    Both arguments are SQL.
    """
    return f"{expression} >= {prefix} AND {expression} < {prefix} || char(0x10FFFF)"


def is_under(path: str, folder: str) -> str:
    """SQL for whether a path is a folder or lies in it. Both arguments are SQL, and 0 sorts right after the slash."""
    return f"({path} = {folder} OR {path} > {folder} || '/' AND {path} < {folder} || '0')"


def all_of(conditions: Sequence[str]) -> str:
    return _joined(conditions, "AND") if conditions else "1"


def any_of(conditions: Sequence[str]) -> str:
    return _joined(conditions, "OR") if conditions else "0"


def _joined(conditions: Sequence[str], operator: str) -> str:
    """Join conditions as a balanced tree, since SQLite refuses an expression that is 1,000 deep."""
    if len(conditions) == 1:
        return f"({conditions[0]})"
    half = len(conditions) // 2
    return f"({_joined(conditions[:half], operator)} {operator} {_joined(conditions[half:], operator)})"


def temporary_name() -> str:
    return f"scratch_{next(_temporary_numbers)}"


def chunked(items: Iterable[Item], size: int = CHUNK_ROWS) -> Iterator[list[Item]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk
