"""A step's rollouts a column at a time, as text. That is several times quicker than fetching them a row at a time."""

from typing import NamedTuple

from rq.store.connection import Connection
from rq.store.episodes import OPENING_PROMPT


class Columns(NamedTuple):
    refs: list[str]  # Of entries, groups (0 for none) and prompts, with commas between
    numbers: list[str]  # Likewise, with nan for none, to 15 digits
    texts: list[str]  # JSON arrays


def read_columns(counted: str, numbers: list[str], texts: list[str], db: Connection, step: int) -> Columns:
    """The arguments are SQL over an entry `e`."""
    columns = [f"group_concat({ref})" for ref in ("e.ref", "ifnull(e.grp, 0)", OPENING_PROMPT)]
    columns += [f"group_concat(ifnull({number}, 'nan'))" for number in numbers]
    columns += [f"json_group_array({text})" for text in texts]
    [row] = db.execute(f"SELECT {', '.join(columns)} FROM entries AS e WHERE e.step = ? AND {counted}", [step])
    cells = [cell or "" for cell in row]
    return Columns(cells[:3], cells[3 : 3 + len(numbers)], cells[3 + len(numbers) :])


def as_plain_json(value: str) -> str:
    """For a text column whose value may be anything."""
    plain = "WHEN 'text' THEN v || '' WHEN 'blob' THEN hex(v) WHEN 'real' THEN max(min(v, 1e308), -1e308) ELSE v"
    return f"(SELECT CASE typeof(v) {plain} END FROM (SELECT {value} AS v LIMIT 1))"
