"""TRL's completions, and ms-swift's, which are the same table with a batch of columns on each line."""

from rq.core.report import Row
from rq.formats.containers.parquet import PARQUET
from rq.formats.layout import Layout
from rq.formats.source import Source
from rq.formats.unpacking import are_lists, columns, sum_reward_columns

# Any other name may be a reward function's
KEYS = {
    "score": "reward",
    "ground_truth": "solution",
    "split": "",
    "request_id": "",
    "group_id": "",
    "tokens": "",
}


def _is_trl(row: Row, source: Source) -> bool:
    """In a JSON file of unknown origin a column of numbers need not be a reward."""
    from_trl = source.container is PARQUET or "advantage" in row or source.name.startswith("completions")
    return from_trl and {"step", "prompt", "completion"} <= row.keys() and not row.keys() & {"score", "example_id"}


TRL = Layout("trl", _is_trl, KEYS, finish=sum_reward_columns, step_in_path=(r"completions_(\d+)[^/]*$",))

MS_SWIFT = Layout(
    "ms-swift",
    lambda row, _: are_lists(row, "completion", "step") or are_lists(row, "completion", "gen_step"),
    KEYS,
    rows=lambda batch, _: columns(batch, "completion"),
    finish=sum_reward_columns,
)
