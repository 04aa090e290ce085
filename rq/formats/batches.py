"""Tables with a batch of completions, a column for each reward function, and no total."""

import math
from collections import defaultdict
from typing import Any

from xxhash import xxh3_64_hexdigest

from rq.core.advantages import are_contradicted
from rq.core.jsontext import dump_bytes
from rq.core.values import as_number
from rq.formats.containers.parquet import PARQUET
from rq.formats.layout import Guess, Sample
from rq.formats.records import Record
from rq.formats.scores import sum_components, total
from rq.formats.source import Source

_NOT_REWARDS = frozenset(
    "advantage advantages num_turns entropy solution gold_parsed answer_parsed epoch index idx id sample_index"
    " column_1".split()
) | {"Unnamed: 0"}


def sum_reward_columns(record: Record, source: Source) -> None:
    has_total = "reward" in record.extra or ("score" in record.extra and record.advantage is None)
    if record.score is None and "score" not in source.mapping and not has_total:
        record.score = sum_components(_components(record, source), source)


def _components(record: Record, source: Source) -> dict[str, Any]:
    columns = {key: value for key, value in record.extra.items() if key not in _NOT_REWARDS}
    if not source.has_types:
        columns = {key: as_number(value) for key, value in columns.items() if value not in ("True", "False")}
    elif source.container is PARQUET and record.advantage is not None and float in map(type, columns.values()):
        # The trainer's rewards are floats, so whole numbers are something else that was logged
        columns = {key: value for key, value in columns.items() if type(value) is not int or "reward" in key.lower()}
    return columns


def _is_trainers_own(sample: Sample) -> bool:
    return sample.source.name.startswith("completions") and sample.records[0].advantage is not None


def _may_have_a_function_named_reward(sample: Sample) -> bool:
    source = sample.source
    is_summed = "score" in source.mapping or "summed" in source.cursor
    return _is_trainers_own(sample) and not is_summed and _score_column(source) in ("reward", "score")


def _score_column(source: Source) -> str | None:
    column: str | None = source.memo.get("score_column", "reward")
    return column


def _is_one_of_several(sample: Sample) -> bool:
    """The trainer writes no total, but a table of someone's own making may."""
    rows = [
        (record, others) for record in sample.records if (others := _other_rewards(record, sample.source)) is not None
    ]
    if not rows or sample.source.container is PARQUET:
        return bool(rows)
    totals = sum(math.isclose(record.score or 0, others, abs_tol=1e-5) for record, others in rows)
    alone = _count_contradicted([(record, record.score or 0) for record, _ in rows])
    summed = _count_contradicted([(record, (record.score or 0) + others) for record, others in rows])
    return totals < 0.9 * len(rows) and summed <= alone


def _other_rewards(record: Record, source: Source) -> float | None:
    return total([value for value in _components(record, source).values() if type(value) is float])


def _count_contradicted(scored: list[tuple[Record, float]]) -> int:
    groups: defaultdict[object, list[tuple[float, float]]] = defaultdict(list)
    for record, score in scored:
        groups[record.step, record.input].append((score, record.advantage or 0))
    return sum(are_contradicted(*zip(*pairs, strict=True)) for pairs in groups.values())


def _add_to_the_others(record: Record, _: bool, source: Source) -> None:
    if record.score is not None:
        record.extra[str(_score_column(source))] = record.score
    record.score = sum_components(_components(record, source), source)


def batch_key(step: object, content: object, outputs: list[Any]) -> str:
    """The same for a batch that is logged again. But a later step may well sample a batch of copies again."""
    is_telling = any(output != outputs[0] for output in outputs)
    return xxh3_64_hexdigest(dump_bytes([None if is_telling else step, content]))


def _key_of_table(sample: Sample) -> str | None:
    records = sample.records
    if len({record.step for record in records}) > 1:
        return None
    content = [[record.input, record.output, record.score, record.advantage] for record in records]
    return batch_key(records[0].step, content, [record.output for record in records])


def _mark_twin(record: Record, key: str, source: Source) -> None:
    """A batch that is trained on for several steps is logged at each, and belongs to the first."""
    record.twin, record.twin_rank = f"{key}/{source.count('place_in_batch')}", -max(0, record.step or 0)


GUESSES = (
    Guess("reward_is_a_part", _may_have_a_function_named_reward, _is_one_of_several, _add_to_the_others),
    Guess("batch", _is_trainers_own, _key_of_table, _mark_twin),
)
