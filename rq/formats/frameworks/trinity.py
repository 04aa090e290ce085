"""Trinity-RFT's experiences, from JSON Lines or from a SQLite buffer."""

from rq.core.report import Row
from rq.core.values import as_integer
from rq.formats import decoding
from rq.formats.containers.trinity_buffer import BUFFER
from rq.formats.frameworks.trinity_config import read_configuration
from rq.formats.layout import Layout
from rq.formats.records import Record
from rq.formats.source import Source

_EID = ("batch", "task", "run", "step", "suffix")


def _recognise(row: Row, source: Source) -> bool:
    if source.container is BUFFER or isinstance(row.get("eid"), dict):
        return "chosen_text" not in row and row.get("type") != "dpo"
    return {"prompt_text", "info", "metrics"} <= row.keys() and "chosen" not in row


def read_eid(record: Record, eid: Row) -> None:
    """`batch` is the training step, and `step` the turn within an episode."""
    parts = [str(eid.get(part, "")) for part in _EID]
    record.request_id = "/".join(parts)
    if eid.get("batch") not in (None, "", 0):  # As Trinity leaves it when unset
        record.step = as_integer(eid["batch"])
        record.group_id, record.episode = "/".join(parts[:2]), "/".join(parts[:3])
        record.turn = as_integer(eid.get("step"))


def _finish(record: Record, source: Source) -> None:
    extra = record.extra
    if isinstance(extra.get("eid"), dict):
        read_eid(record, extra["eid"])
    elif record.group_id and "/" in record.group_id:
        record.step = as_integer(record.group_id.partition("/")[0])
    if record.step is None and "step" not in source.mapping:
        source.note("Trinity recorded no step for some rollouts. The nearest thing: --map step=info.model_version")
    # Trinity saves a rollout as explored, and again as the trainer gets it
    record.twin = record.request_id
    record.twin_rank = source.name.startswith("explorer_output") or extra.get("table") == "pipeline_input"
    if record.stop_reason == "prompt_truncated" and record.score == 0:
        record.score, extra["reward"] = None, 0.0
    if isinstance(ids := extra.get("tokens"), list):
        _read_tokens(record, source, ids)
    elif record.output is None:
        source.note("Trinity saved no text for some rollouts. Only a SQL buffer keeps the token ids to rebuild it from")


def _read_tokens(record: Record, source: Source, ids: list[int]) -> None:
    mask, boundary = record.extra.get("action_mask") or [], record.extra.get("prompt_length") or 0
    if boundary <= 1 and 0 < len(mask) < len(ids):  # Some versions leave it at 1 for a conversation
        boundary = len(ids) - len(mask)
    record.tokens = len(ids) - boundary
    decoding.for_source(source)  # Remembered for `show --tokens`, even if there is text
    if record.input is None or record.output is None:
        decoding.decode_into(record, source, ids[:boundary], ids[boundary:], mask[len(mask) - record.tokens :])


TRINITY = Layout(
    "trinity",
    _recognise,
    {
        "input": "prompt_text",
        "output": "response_text",
        "score": "reward",
        "request_id": "unique_id",
        "group_id": "group_id run_id",
        "stop_reason": "truncate_status",
        "tokens": "response_length",
        "advantage": "",
    },
    finish=_finish,
    needs_output=False,
    step_in_path=(),
    files_are_numbered=False,
    companion=lambda path: f"{path}-wal",
    dumps_named_by=read_configuration,
)
