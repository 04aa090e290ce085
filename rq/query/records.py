"""Load records for entries, reading only the keys that are asked for."""

from collections.abc import Iterable, Iterator, Sequence

from rq.core import jsontext
from rq.core.report import Row
from rq.store.connection import IN_LIST, Connection, as_list
from rq.store.record import COLUMNS, JSON_COLUMNS, chunked

_ROWS_AT_ONCE = 128
LONG_OUTPUT = 1 << 18  # Loaded alone, or only its start


def load_records(db: Connection, refs: Iterable[int], keys: Sequence[str], preview: bool = False) -> Iterator[Row]:
    """With `preview`, a very long output is cut short."""
    short_output = f"CASE WHEN e.chars <= {LONG_OUTPUT} THEN {COLUMNS['output']} END"
    columns = [short_output if key == "output" else COLUMNS[key] for key in keys]
    sql = f"SELECT e.ref, e.chars, {', '.join(columns)} FROM entries AS e WHERE e.ref {IN_LIST}"
    json_keys = [key for key in JSON_COLUMNS if key in keys]
    for chunk in chunked(refs, _ROWS_AT_ONCE):
        found = {row[0]: row for row in db.execute(sql, [as_list(chunk)])}
        for ref, chars, *values in (found[ref] for ref in chunk if ref in found):  # A run can be forgotten meanwhile
            record = dict(zip(keys, values, strict=True))
            for key in json_keys:
                record[key] = record[key] and jsontext.loads(record[key])
            if "output" in record and (chars or 0) > LONG_OUTPUT:
                with db.blobopen("outputs", "output", ref, readonly=True) as blob:
                    record["output"] = blob.read(LONG_OUTPUT if preview else -1).decode(errors="ignore")
            yield record
