"""rq's own JSON Lines and Parquet output."""

from rq.conversation.messages import decoded, render_output
from rq.core.values import own_id
from rq.formats.frameworks import verl
from rq.formats.frameworks.trinity import read_eid
from rq.formats.layout import MAPPABLE, Layout, has
from rq.formats.records import Exported, Record, turns_of_output
from rq.formats.source import Source
from rq.store.files import EXPORT_READER
from rq.store.record import RECORD_KEYS


def _finish(record: Record, source: Source) -> None:
    row = record.extra
    record.extra = {key: value for key, value in row.items() if key not in (*RECORD_KEYS, "snippet")}
    record.extra |= decoded(row["extra"])
    # An export has no column for episodes or roles, but what they were worked out from is in it
    request_id = record.request_id
    if isinstance(record.extra.get("eid"), dict):
        read_eid(record, record.extra["eid"])
    else:
        verl.read_uid(record, record.extra.get("uid", request_id), source)
    record.request_id, record.group_id = request_id, None
    if turns := turns_of_output(record.extra, record.output):
        _, record.known = render_output(turns)
    if "task" not in source.mapping:
        record.prompt_id = own_id(row["prompt_id"])
    record.exported = Exported(own_id(row["id"]), str(row["run"]), own_id(row.get("group_id")))


EXPORTED = Layout(
    EXPORT_READER,
    has("id", "run", "split", "output", "prompt_id", "position", "extra"),
    {name: name if name in RECORD_KEYS and name not in ("group_id", "run") else "" for name in MAPPABLE},
    finish=_finish,
    step_in_path=(),
    files_are_numbered=False,
    task_keys="",
    check_change=verl.check_uids_again,
)
