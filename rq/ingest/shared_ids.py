"""Find an id that a dump's records share with the rows of a data set."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from rq.core.report import Row
from rq.ingest.row_matching import TrainingRow
from rq.store.summaries.fields import KeyPath

_IS_AN_ID = re.compile(r"(?:^|_)(?:id|uid|uuid|idx|index)$", re.IGNORECASE)
_COUNTERS = ("index", "idx", "group_index", "sample_index")  # At the top of a dump's record, these count rollouts

RowsById = dict[str, list[TrainingRow]]


class SampledRollout(NamedTuple):
    prompt: int
    extra: Row
    by_text: list[TrainingRow]  # The rows that its text fits


class SharedId(NamedTuple):
    path: KeyPath  # In the dump
    rows: RowsById
    is_a_number: bool


def ids_in(record: Row, parents: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from ids_in(value, (*parents, key))
        elif type(value) in (int, str) and _IS_AN_ID.search(key) and key.isidentifier():
            yield (*parents, key), value


def rows_by_id(rows: Iterable[tuple[TrainingRow, Row]]) -> dict[KeyPath, RowsById]:
    """Index rows by each of their fields that is named like an id."""
    indexes: defaultdict[KeyPath, RowsById] = defaultdict(dict)
    for row, fields in rows:
        for path, value in ids_in(fields):
            indexes[path].setdefault(str(value), []).append(row)
    return indexes


def shared_id(indexes: dict[KeyPath, RowsById], sample: list[SampledRollout]) -> SharedId | None:
    """Return the id that has one name on both sides, tells most rows apart, and never contradicts the texts."""
    values: defaultdict[KeyPath, list[tuple[Any, SampledRollout]]] = defaultdict(list)
    for rollout in sample:
        for path, value in ids_in(rollout.extra):
            values[path].append((value, rollout))
    candidates = [
        SharedId(path, rows, all(str(value).isdecimal() for value, _ in own))
        for path, own in values.items()
        for row_path, rows in indexes.items()
        if row_path[-1] == path[-1] and all(map(str.isidentifier, path)) and _fits(rows, own)
    ]
    usable = (own for own in candidates if not (own.is_a_number and _counts_rollouts(own.path, values[own.path])))
    return max(usable, key=lambda own: len(own.rows), default=None)


def _fits(rows: RowsById, values: list[tuple[Any, SampledRollout]]) -> bool:
    found = [(rows[str(value)], rollout.by_text) for value, rollout in values if str(value) in rows]
    questions = [({row.messages.question for row in by_id[:20]}, by_text) for by_id, by_text in found if by_text]
    return bool(found) and all(by_text[0].messages.question in own for own, by_text in questions)


def _counts_rollouts(path: KeyPath, values: list[tuple[Any, SampledRollout]]) -> bool:
    prompts, numbers = {rollout.prompt for _, rollout in values}, {value for value, _ in values}
    return len(path) == 1 and (path[0] in _COUNTERS or len(prompts) < len(numbers) == len(values))
