"""TRL's completions, and ms-swift's, which are the same table with a batch of columns on each line."""

from rq.core.report import Row
from rq.formats import batches
from rq.formats.containers.parquet import PARQUET
from rq.formats.layout import Layout
from rq.formats.records import Record
from rq.formats.source import Source
from rq.formats.unpacking import are_lists, columns

# Any other name may be a reward function's
KEYS = {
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
    """In a JSON file of unknown origin a column of numbers need not be a reward."""
    is_named_so = source.name.startswith("completions")
    from_trl = source.container is PARQUET or "advantage" in row or is_named_so
    has_own_score = "score" in row and not (is_named_so and "advantage" in row)
    return from_trl and {"step", "prompt", "completion"} <= row.keys() and not (has_own_score or "example_id" in row)


def _rows_of_line(batch: Row, source: Source) -> list[Row]:
    """The buffer is never cleared, so a later log may repeat the batch: the one with the run's totals always does."""
    rows = list(columns(batch, "completion"))
    if not rows:
        return []
    step, cursor = rows[0].get("step", rows[0].get("gen_step")), source.cursor
    content = [{name: row[name] for name in row if name not in _STEPS} for row in rows]
    key = batches.batch_key(step, content, [row["completion"] for row in rows])
    last_step, last_key = cursor.get("last_batch", (None, None))
    if step == last_step and key != last_key and "step" in batch and source.count("second_batches") == 1:
        source.doubt("repeated_step", _SECOND_BATCH.format(step=step))
    cursor["last_batch"], cursor["place_in_batch"] = (step, key), 0
    source.count("batches")
    return rows


def _finish_swift(record: Record, source: Source) -> None:
    batches.sum_reward_columns(record, source)
    _, key = source.cursor["last_batch"]
    record.twin, record.twin_rank = f"{key}/{source.count('place_in_batch')}", -source.cursor["batches"]


TRL = Layout(
    "trl",
    _is_trl,
    KEYS,
    finish=batches.sum_reward_columns,
    guesses=batches.GUESSES,
    twins_cross_steps=True,
    is_trainer=True,
    step_in_path=(r"completions_(\d+)[^/]*$",),
    files_are_numbered=False,
)

MS_SWIFT = Layout(
    "ms-swift",
    lambda row, _: are_lists(row, "completion", "step") or are_lists(row, "completion", "gen_step"),
    KEYS,
    rows=_rows_of_line,
    finish=_finish_swift,
    twins_cross_steps=True,
    is_trainer=True,
)
