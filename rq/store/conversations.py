"""SQL for what ingest counted in each output: its turns, its tool calls and their errors."""

from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from rq.store.connection import Connection
from rq.store.episodes import ROLLOUT, has_episodes, sliced_rollouts
from rq.store.sql import in_refs

MEASURES = ("turns", "tool_calls", "tool_errors", "repeated_calls")
PARTS = "(parts)"  # The key under which a record carries them to where it is drawn
WITH_ESCAPES = "SELECT ref FROM entries WHERE has_escapes"

_OF_THE_EPISODE = f"FROM entries AS own {{}} WHERE own.ref = {ROLLOUT} OR own.lead = {ROLLOUT}"


# Rollouts that made the same calls: their key, group and tools; how many, how many scored, their total and the first
Callers = tuple[Any, int | None, str | None, int, int, float, int]


def measure_sql(db: Connection, name: str) -> str:
    """SQL over an entry `e` for one of MEASURES. Each row of an episode gets the whole episode's count."""
    if not has_episodes(db):
        return f"e.{name}"
    if name == "repeated_calls":
        keys = ", json_each(own.call_keys)"
        total = f"count(*) - count(DISTINCT value) {_OF_THE_EPISODE.format(keys)}"
    else:
        total = f"sum(own.{name}) {_OF_THE_EPISODE.format('')}"
    return f"(CASE WHEN e.episode ISNULL THEN e.{name} ELSE (SELECT {total}) END)"


def callers(db: Connection, step: int, counted: str, key: str | None) -> Iterable[Callers]:
    """Count a step's rollouts by their key, their group and the tools that they called.

    `counted` and `key` are SQL over an entry `e`. The tools come as one line of JSON for each row of the rollout.
    """
    tools, with_episodes, keys = "e.tools", has_episodes(db), "1, 2, 3" if key else "2, 3"
    if with_episodes:
        tools = f"(SELECT group_concat(own.tools, char(10)) {_OF_THE_EPISODE.format('')})"
    figures = "count(*), count(e.score), total(e.score), min(+e.ref)"
    key, rows = sliced_rollouts(key, counted, with_episodes)
    sql = f"SELECT {key}, +e.grp, {tools}, {figures} FROM {rows} GROUP BY {keys} ORDER BY {keys}"
    return db.execute(sql, [step]).fetchall()


def has_conversations(db: Connection, steps: list[int]) -> bool:
    """Whether any rollout of these steps has more than one turn, or calls a tool."""
    is_one = "e.turns > 1 OR e.tool_calls OR e.lead NOTNULL"
    return bool(db.value(f"SELECT 1 FROM entries AS e WHERE step {in_refs(steps)} AND ({is_one})"))


def callers_by_tool(db: Connection, steps: list[int]) -> dict[str, list[int]]:
    """For each tool that these steps call, the refs of the rollouts that call it."""
    rows = f"entries AS e WHERE e.step {in_refs(steps)} AND e.tools NOTNULL"
    found: dict[str, list[int]] = {}
    for tools, refs in db.execute(f"SELECT e.tools, json_group_array({ROLLOUT}) FROM {rows} GROUP BY 1"):
        for name in orjson.loads(tools):
            found.setdefault(name, []).extend(orjson.loads(refs))
    return found


def with_escapes(db: Connection, steps: list[int]) -> Iterator[tuple[int, int]]:
    """Yield the ref and length of each row of these steps whose tool calls have JSON escapes."""
    for step in steps:
        yield from db.execute("SELECT ref, chars FROM entries WHERE step = ? AND has_escapes", [step]).fetchall()
