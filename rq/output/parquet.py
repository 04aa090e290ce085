"""Write rows as Parquet, a row group at a time, with a type for every column."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO, Any

from rq.core import jsontext
from rq.core.errors import import_extra
from rq.core.report import Row
from rq.core.values import INT64

_GROUP_ROWS, _GROUP_CHARS = 50_000, 32 << 20
_EXACT_IN_A_FLOAT = range(-(2**53), 2**53)
RECORD_TYPES = (
    dict.fromkeys("id run split request_id group_id prompt_id input output stop_reason source snippet".split(), "text")
    | dict.fromkeys(("step", "tokens", "chars", "position"), "integer")
    | dict.fromkeys(("score", "advantage", "repetition"), "float")
    | dict.fromkeys(("ground_truth", "extra"), "json")
)
# For a column of a report that is null throughout, so that files of different runs can be read together
_USUAL_TYPES = RECORD_TYPES | dict.fromkeys(("first_id", "example_id"), "text")
_USUAL_TYPES |= dict.fromkeys(
    "first_step last_step first_match_step uniform_groups all_right all_wrong empty truncated solved".split(), "integer"
)


def write_parquet(columns: Sequence[str], rows: Iterable[Row], file: IO[bytes], known: Mapping[str, str]) -> None:
    """The schema comes first, so if a column's type isn't `known` the rows wait in a temporary file until it is."""
    arrow, parquet = import_extra("pyarrow", "parquet"), import_extra("pyarrow.parquet", "parquet")
    types = {column: known[column] for column in columns if column in known}
    groups: Iterable[list[Row]] = _row_groups(rows)
    with tempfile.TemporaryFile() as spool:
        if unknown := [column for column in columns if column not in types]:
            seen: dict[str, set[str]] = {column: set() for column in unknown}
            count = 0
            for group in groups:
                pickle.dump(group, spool)
                count += 1
                for column in unknown:
                    seen[column].update(_kind(row[column]) for row in group if row[column] is not None)
            types |= {
                column: _common_type(kinds) or _USUAL_TYPES.get(column, "float") for column, kinds in seen.items()
            }
            spool.seek(0)
            groups = (pickle.load(spool) for _ in range(count))
        arrow_types = {"text": arrow.string(), "integer": arrow.int64(), "float": arrow.float64()}
        arrow_types |= {"boolean": arrow.bool_(), "json": arrow.json_()}
        schema = arrow.schema([(column, arrow_types[types[column]]) for column in columns])
        with parquet.ParquetWriter(file, schema, compression="zstd") as writer:
            for group in groups:
                arrays = [[_stored(row[column], types[column]) for row in group] for column in columns]
                writer.write_table(arrow.table(arrays, schema=schema))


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


def _kind(value: Any) -> str:
    if isinstance(value, str):
        return "not finite" if value in ("NaN", "Infinity", "-Infinity") else "text"
    if type(value) is int:
        return "integer" if value in _EXACT_IN_A_FLOAT else "wide integer" if value in INT64 else "json"
    return {bool: "boolean", float: "float"}.get(type(value), "json")


def _common_type(kinds: set[str]) -> str | None:
    """JSON holds what no plain type does without loss."""
    fits = {
        "boolean": {"boolean"},
        "integer": {"integer", "wide integer"},
        "text": {"text", "not finite"},
        "float": {"integer", "float", "not finite"},
    }
    return next((name for name, held in fits.items() if kinds <= held), "json") if kinds else None


def _stored(value: Any, kind: str) -> Any:
    if value is None:
        return None
    return jsontext.dumps(value) if kind == "json" else float(value) if kind == "float" else value
