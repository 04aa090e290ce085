"""TRL's completions, and ms-swift's, which are the same table with a batch of columns on each line."""

import math
from collections import defaultdict
from itertools import chain
from typing import Any

from xxhash import xxh3_64_hexdigest

from rq.core.advantages import are_contradicted
from rq.core.jsontext import dump_bytes
from rq.core.report import Row
from rq.core.values import as_number
from rq.formats.containers.parquet import PARQUET
from rq.formats.layout import FirstRecords, Guess, Layout, are_lists, columns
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


def _is_trainers_table(sample: FirstRecords) -> bool:
    return sample.source.name.startswith("completions") and sample.records[0].advantage is not None


def _may_have_a_function_named_reward(sample: FirstRecords) -> bool:
    source = sample.source
    is_summed = "score" in source.mapping or "summed" in source.cursor
    return _is_trainers_table(sample) and not is_summed and _score_column(source) in ("reward", "score")


def _score_column(source: Source) -> str | None:
    column: str | None = source.cache.get("score_column", "reward")
    return column


def _reward_is_one_of_several(sample: FirstRecords) -> bool:
    """Whether the column `reward` is one reward function's, and not the total.

    TRL writes no total, but a user's table may.
    """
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


def _batch_key(step: object, content: object, outputs: list[Any]) -> str:
    """Return a key that a batch keeps when it is logged again.

    A batch whose outputs are all equal may well be sampled again, so its key has the step in it.
    """
    outputs_differ = any(output != outputs[0] for output in outputs)
    return xxh3_64_hexdigest(dump_bytes([None if outputs_differ else step, content]))


def _key_of_table(sample: FirstRecords) -> str | None:
    records = sample.records
    if any(record.step != records[0].step for record in chain(records, sample.read_all())):
        return None
    content = [[record.input, record.output, record.score, record.advantage] for record in records]
    return _batch_key(records[0].step, content, [record.output for record in records])


def _mark_twin(record: Record, key: str, source: Source) -> None:
    """Mark a row so that only its first copy is kept.

    A batch that is trained on for several steps is logged at each.
    """
    record.twin, record.twin_rank = f"{key}/{source.count('place_in_batch')}", -max(0, record.step or 0)


GUESSES = (
    Guess("reward_is_a_part", _may_have_a_function_named_reward, _reward_is_one_of_several, _add_to_the_others),
    Guess("batch", _is_trainers_table, _key_of_table, _mark_twin),
)


# Any other name may be a reward function's
_KEYS = {
    "score": "reward",
    "ground_truth": "solution",
    "split": "",
    "request_id": "",
    "group_id": "",
    "tokens": "",
}
_STEPS = ("step", "gen_step")
_SECOND_BATCH = (
    "step {step} was logged with two batches, and so may others be. Evaluation writes to the same file, unmarked, after"
    " training. 'rq find --step {step} --fields position,input' shows them, and --where on position leaves one out"
)


def _is_trl(row: Row, source: Source) -> bool:
    """Whether a row is TRL's.

    That takes some evidence, since in other files a column of numbers need not be a reward.
    """
    is_named_so = source.name.startswith("completions")
    from_trl = source.container is PARQUET or "advantage" in row or is_named_so
    has_own_score = "score" in row and not (is_named_so and "advantage" in row)
    return from_trl and {"step", "prompt", "completion"} <= row.keys() and not (has_own_score or "example_id" in row)


def _rows_of_line(batch: Row, source: Source) -> list[Row]:
    """Split a batch into rows. ms-swift never clears its buffer, so a later line may repeat the batch."""
    rows = list(columns(batch, "completion"))
    if not rows:
        return []
    step, cursor = rows[0].get("step", rows[0].get("gen_step")), source.cursor
    content = [{name: row[name] for name in row if name not in _STEPS} for row in rows]
    key = _batch_key(step, content, [row["completion"] for row in rows])
    last_step, last_key = cursor.get("last_batch", (None, None))
    if step == last_step and key != last_key and "step" in batch and source.count("second_batches") == 1:
        source.warn("repeated_step", _SECOND_BATCH.format(step=step))
    cursor["last_batch"], cursor["place_in_batch"] = (step, key), 0
    source.count("batches")
    return rows


def _finish_swift(record: Record, source: Source) -> None:
    sum_reward_columns(record, source)
    _, key = source.cursor["last_batch"]
    record.twin, record.twin_rank = f"{key}/{source.count('place_in_batch')}", -source.cursor["batches"]


TRL = Layout(
    "trl",
    _is_trl,
    _KEYS,
    finish=sum_reward_columns,
    guesses=GUESSES,
    writes_nan_as_null=True,
    twins_cross_steps=True,
    is_trainer=True,
    step_in_path=(r"completions_(\d+)[^/]*$",),
    files_are_numbered=False,
)

MS_SWIFT = Layout(
    "ms-swift",
    lambda row, _: are_lists(row, "completion", "step") or are_lists(row, "completion", "gen_step"),
    _KEYS,
    rows=_rows_of_line,
    finish=_finish_swift,
    twins_cross_steps=True,
    is_trainer=True,
)
