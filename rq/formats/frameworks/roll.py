"""ROLL: a whole step as one line of columns."""

import re
from collections.abc import Iterator

from rq.core.report import Row
from rq.core.values import as_integer, dig
from rq.formats.layout import Layout, are_lists, columns, with_json_decoded
from rq.formats.records import Record
from rq.formats.source import Source


def _rows(batch: Row, _: Source) -> Iterator[Row]:
    for row in columns(batch, "global_step"):
        yield with_json_decoded(row, "messages", "tools", "trajectory_data", "sampling_params")


def _finish(record: Record, _: Source) -> None:
    if record.request_id and (dig(record.extra, "trajectory_data.num_branches_or_steps") or 0) > 1:
        record.episode = re.sub(r"_[a-z]*[0-9]+$", "", record.request_id)  # The branch or step ends the id
        record.turn = as_integer(dig(record.extra, "trajectory_data.branch_or_step_idx"))
    if environment := dig(record.extra, "trajectory_data.env_info"):
        record.group_id = "/".join(str(environment.get(key)) for key in ("tag", "group_id", "episode_id"))


ROLL = Layout(
    "roll",
    lambda row, _: are_lists(row, "global_step", "responses") or are_lists(row, "global_step", "trajectory_data"),
    {
        "output": "responses",
        "score": "scores trajectory_data.reward_info.episode_reward",
        "split": "trajectory_data.env_info.mode",
        "request_id": "trajectory_data.trajectory_id",
        "group_id": "id",
        "ground_truth": "ground_truth",
        "stop_reason": "trajectory_data.failure_info.stop_reason trajectory_data.finish_reason",
    },
    rows=_rows,
    finish=_finish,
    is_trainer=True,
)
