"""Ways in which one JSON value holds many rollouts, and small steps that several layouts share."""

from collections.abc import Iterator
from typing import Any

from rq.conversation import chat
from rq.core.report import Row
from rq.core.values import as_number
from rq.formats.records import Record
from rq.formats.scores import sum_components
from rq.formats.source import Source

_NOT_REWARDS = frozenset(
    "advantage advantages num_turns entropy solution gold_parsed answer_parsed epoch index idx id sample_index".split()
)


def columns(batch: Row, leader: str) -> Iterator[Row]:
    """Parallel lists, one element per rollout. What is no list is shared by all."""
    count = len(batch[leader])
    lists = {key: value for key, value in batch.items() if isinstance(value, list) and value}
    if uneven := [f"{key} has {len(value)}" for key, value in lists.items() if len(value) != count]:
        raise ValueError(f"its columns don't line up: {leader} has {count} values, {', '.join(uneven)}")
    for index in range(count):
        yield {key: lists[key][index] if key in lists else value for key, value in batch.items()}


def are_lists(row: Row, *keys: str) -> bool:
    return all(isinstance(row.get(key), list) for key in keys)


def with_json_decoded(row: Row, *keys: str) -> Row:
    return row | {key: chat.decoded(row[key]) for key in keys if key in row}


def line_key(source: Source) -> str:
    """A group key for writers that put one group on each line."""
    source.cursor["groups"] = source.cursor.get("groups", 0) + 1
    return f"{source.name}:{source.cursor['groups']}"


def sum_reward_columns(record: Record, source: Source) -> None:
    """For writers that store a column per reward function, and no total."""
    if record.score is None and "score" not in source.mapping and not {"score", "reward"} & record.extra.keys():
        components = {key: value for key, value in record.extra.items() if key not in _NOT_REWARDS}
        record.score = sum_components(components, source)


def repeated_value(per_token: Any, mask: list[bool]) -> float | None:
    """The one number that a per-token list repeats over the trained tokens, if it does."""
    if not isinstance(per_token, list):
        return None
    values = {value for value, trained in zip(per_token, mask, strict=False) if trained}
    return as_number(values.pop()) if len(values) == 1 else None
