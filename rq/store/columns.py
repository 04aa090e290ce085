"""Read a step's rollouts a column at a time, as JSON text. That is several times quicker than a row at a time."""

from typing import Any, NamedTuple

import orjson

from rq.store.connection import Connection
from rq.store.episodes import OPENING_PROMPT, is_row_of, slices_of_rollouts
from rq.store.sql import as_list


class Columns(NamedTuple):
    """The columns of one step, each as a JSON array."""

    refs: list[str]  # Of entries, groups (0 for none) and prompts
    numbers: list[str]  # To 15 digits
    texts: list[str]


def read_columns(counted: str, numbers: list[str], texts: list[str], db: Connection, step: int) -> Columns:
    """Read the entries `e` of a step for which `counted` holds. That, `numbers` and `texts` are SQL over `e`."""
    values = ["e.ref", "ifnull(e.grp, 0)", OPENING_PROMPT, *numbers, *texts]
    columns = ", ".join(f"json_group_array({value})" for value in values)
    [row] = db.execute(f"SELECT {columns} FROM entries AS e WHERE e.step = ? AND {counted}", [step])
    return Columns(row[:3], row[3 : 3 + len(numbers)], row[3 + len(numbers) :])


def as_json_value(value: str) -> str:
    """Wrap SQL whose value may be of any type, so that it can go into a JSON array as one plain value."""
    plain = "WHEN 'text' THEN v || '' WHEN 'blob' THEN hex(v) ELSE max(min(v, 1e308), -1e308)"  # JSON has no infinity
    return f"(SELECT CASE typeof(v) {plain} END FROM (SELECT {value} AS v LIMIT 1))"


def slices_of_episodes(db: Connection, key: str, episodes: list[int]) -> list[list[Any]]:
    """Pairs of an episode's ref and one of its keys. They pass through JSON, so numbers round as in `read_columns`."""
    slices = slices_of_rollouts(key, is_row_of("SELECT value FROM json_each(?1)"))
    pairs: list[list[Any]] = orjson.loads(
        db.value(f"SELECT json_group_array(json_array(ref, value)) FROM ({slices})", as_list(episodes))
    )
    return pairs
