"""Atropos: a group as one line of columns."""

from rq.conversation.messages import as_turns, split_templated
from rq.core.report import Row
from rq.formats import token_ids
from rq.formats.layout import Layout, are_lists, columns, line_key, repeated_value
from rq.formats.records import Record
from rq.formats.source import Source

_UNTRAINED = -100


def _rows(group: Row, source: Source) -> list[Row]:
    source.cache["group"] = line_key(source)
    return list(columns(group, "scores"))


def _finish(record: Record, source: Source) -> None:
    extra, trained = record.extra, [mask != _UNTRAINED for mask in record.extra["masks"]]
    record.group_id, record.tokens = source.cache["group"], sum(trained)
    if record.advantage is None:
        record.advantage = repeated_value(extra.get("advantages"), trained)
    if record.output is not None and not isinstance(extra.get("messages"), str):
        return
    # Without real messages, prompt and response come as one text, bare or as a user's message
    turns = as_turns(extra.get("messages")) or []
    if joined := extra.pop("messages") if isinstance(extra.get("messages"), str) else len(turns) == 1 and turns[0].text:
        record.input, record.output = split_templated(joined)
    else:
        start = trained.index(True) if any(trained) else len(trained)
        token_ids.decode_into(record, source, extra["tokens"][:start], extra["tokens"][start:], trained[start:])


ATROPOS = Layout(
    "atropos",
    lambda row, _: are_lists(row, "tokens", "masks", "scores"),
    {"score": "scores"},
    rows=_rows,
    finish=_finish,
    needs_output=False,
    step_in_path=(),
    files_are_numbered=False,
)
