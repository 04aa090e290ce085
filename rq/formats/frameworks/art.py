"""OpenPipe ART: Parquet with a rollout per row, or older JSON Lines with a group per line."""

from rq.core.report import Row
from rq.core.values import dig
from rq.formats.containers.parquet import PARQUET
from rq.formats.layout import Layout
from rq.formats.source import Source
from rq.formats.unpacking import are_lists, line_key, with_json_decoded


def _is_art(row: Row, source: Source) -> bool:
    if are_lists(row, "trajectories"):
        return dig(row, "trajectories.0.messages_and_choices") is not None
    return source.container is PARQUET and {"group_index", "reward", "messages"} <= row.keys()


def _rows(row: Row, source: Source) -> list[Row]:
    if "trajectories" not in row:
        return [with_json_decoded(row, "metrics", "metadata", "tools", "group_metrics", "group_metadata")]
    shared = {f"group_{key}": value for key, value in row.items() if key != "trajectories"}
    shared["group_index"] = line_key(source)
    return [shared | trajectory for trajectory in row["trajectories"]]


ART = Layout(
    "art",
    _is_art,
    {"messages": "messages messages_and_choices", "stop_reason": "messages_and_choices.-1.finish_reason"},
    rows=_rows,
)
