"""The view `calls`, which `rq sql` has: a row for each tool call of the current runs."""

from rq.conversation.parts import unpacked
from rq.conversation.segments import calls_in, segments_of
from rq.core import jsontext
from rq.store.connection import Connection
from rq.store.texts import OUTPUT, PARTS_SQL

_COLUMNS = ("turn", "tool", "arguments", "result", "error")


def add_calls_view(db: Connection) -> None:
    db.create_function("rq_calls", 2, _calls_as_json, deterministic=True)
    columns = ", ".join(f"json_extract(c.value, '$.{name}') AS {name}" for name in _COLUMNS)
    calls = f"entries AS e CROSS JOIN json_each(rq_calls(CAST({OUTPUT} AS BLOB), {PARTS_SQL})) AS c"
    is_current = "e.step IN (SELECT ref FROM steps WHERE instr(run, '~') = 0)"
    db.execute(f"CREATE TEMP VIEW calls AS SELECT e.id, {columns} FROM {calls} WHERE e.tool_calls AND {is_current}")


def _calls_as_json(output: bytes, parts: bytes) -> str:
    calls = calls_in(segments_of(output, unpacked(parts)))
    return jsontext.dumps([call | {"arguments": jsontext.dumps(call["arguments"])} for call in calls])
