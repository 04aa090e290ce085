"""Each key of the record as SQL over an entry `e`. A subquery costs nothing unless its key is used."""

import math
from collections.abc import Iterable, Iterator
from itertools import count, islice

from rq.store.connection import Connection


def _of_step(column: str) -> str:
    return f"(SELECT {column} FROM steps WHERE ref = e.step)"


def _of_prompt(expression: str) -> str:
    return f"(SELECT {expression} FROM prompts WHERE ref = e.prompt)"


def _of_group(expression: str) -> str:
    return f"(SELECT {expression} FROM groups WHERE ref = e.grp AND NOT void)"


COLUMNS = {
    "id": "e.id",
    "run": _of_step("run"),
    "split": _of_step("split"),
    "step": _of_step("step"),
    "score": "e.score",
    "request_id": "e.request_id",
    "group_id": _of_group("id"),
    "prompt_id": _of_prompt("CASE WHEN has_input THEN id END"),
    "advantage": f"coalesce(e.advantage, {_of_group('(e.score - score_mean) / (score_std + 1e-6)')})",
    "input": _of_prompt("input"),
    "output": "(SELECT output FROM outputs WHERE ref = e.ref)",
    "ground_truth": _of_prompt("ground_truth"),
    "stop_reason": "e.stop_reason",
    "tokens": "e.tokens",
    "chars": "e.chars",
    "repetition": "e.repetition",
    "source": "(SELECT path FROM files WHERE ref = e.file)",
    "position": "e.position",
    "extra": "coalesce((SELECT extra FROM bulk WHERE ref = e.ref), e.extra)",
}
JSON_COLUMNS = ("ground_truth", "extra")
CHUNK_ROWS = 2048
_temporary_names = count()


def literal(value: str | float) -> str:
    if isinstance(value, str):
        return f"CAST(x'{value.encode().hex()}' AS TEXT)" if "\0" in value else "'" + value.replace("'", "''") + "'"
    return repr(value) if math.isfinite(value) else "9e999" if value > 0 else "-9e999"


def starts_with(expression: str, prefix: str) -> str:
    """A range, which an index can answer."""
    return f"{expression} >= {literal(prefix)} AND {expression} < {literal(prefix + chr(0x10FFFF))}"


def in_refs(refs: Iterable[int]) -> str:
    return f"IN ({','.join(map(str, refs))})"


def temporary_name() -> str:
    return f"scratch_{next(_temporary_names)}"


def temporary_refs(db: Connection) -> str:
    """Make a table of refs, with an optional rank, that lives as long as the connection."""
    name = temporary_name()
    db.execute(f"CREATE TEMP TABLE {name} (ref INTEGER PRIMARY KEY, rank REAL)")
    return name


def chunked(refs: Iterable[int], size: int = CHUNK_ROWS) -> Iterator[list[int]]:
    remaining = iter(refs)
    while chunk := list(islice(remaining, size)):
        yield chunk
