"""A step's rollouts a column at a time, as text. That is several times quicker than fetching them a row at a time."""

from typing import NamedTuple

from rq.store.connection import Connection
from rq.store.episodes import OPENING_PROMPT


class Columns(NamedTuple):
    """Each column is a JSON array."""

    refs: list[str]  # Of entries, groups (0 for none) and prompts
    numbers: list[str]  # To 15 digits
    texts: list[str]


def read_columns(counted: str, numbers: list[str], texts: list[str], db: Connection, step: int) -> Columns:
    """The arguments are SQL over an entry `e`."""
    values = ["e.ref", "ifnull(e.grp, 0)", OPENING_PROMPT, *map(_finite, numbers), *texts]
    columns = ", ".join(f"json_group_array({value})" for value in values)
    [row] = db.execute(f"SELECT {columns} FROM entries AS e WHERE e.step = ? AND {counted}", [step])
    return Columns(row[:3], row[3 : 3 + len(numbers)], row[3 + len(numbers) :])


def _finite(number: str) -> str:
    """Even when rounded. JSON has no infinity."""
    return f"max(min({number}, 1.797e308), -1.797e308)"


def as_json_value(value: str) -> str:
    """For a text column whose value may be anything."""
    plain = f"WHEN 'text' THEN v || '' WHEN 'blob' THEN hex(v) ELSE {_finite('v')}"
    return f"(SELECT CASE typeof(v) {plain} END FROM (SELECT {value} AS v LIMIT 1))"
