"""MemGen's samples, from its text log or its JSON log."""

import os

from rq.formats.containers import memgen_log
from rq.formats.layout import Layout, has
from rq.formats.records import Record
from rq.formats.source import Source

_KEYS = {"split": "mode", "ground_truth": "ground_truth", "tokens": "token_count"}


def _text_log_beside(path: str) -> str | None:
    """Find the text log beside a JSON log. It has the same rollouts, with their steps and prompts."""
    name = os.path.basename(path)
    log = os.path.join(os.path.dirname(path), name.replace(memgen_log.JSON_LOG_NAME, memgen_log.LOG_NAME))
    return log if name.startswith(memgen_log.JSON_LOG_NAME) and os.path.isfile(log) and os.path.getsize(log) else None


def _finish(record: Record, source: Source) -> None:
    if record.stop_reason == "unknown":
        record.stop_reason, record.extra["stop_reason"] = None, "unknown"
    if record.input:
        # A group is a run of samples with one prompt and image, within a block
        cursor = source.cursor
        draw = [cursor.get("block"), record.input, record.extra.get("image_path")]
        if draw != cursor.get("draw"):
            cursor["draw"], cursor["draws"] = draw, cursor.get("draws", 0) + 1
        record.group_id = f"{source.name}:{cursor['draws']}"
    if record.step is None:
        source.note(f"{memgen_log.JSON_LOG_NAME} has no step or split; {memgen_log.LOG_NAME} beside it would give them")


MEMGEN_LOG = Layout(
    "memgen-log",
    lambda _, source: source.container is memgen_log.MEMGEN_TEXT_LOG,
    _KEYS,
    finish=_finish,
    step_in_path=(),
    files_are_numbered=False,
    companion=memgen_log.json_log_path,
    absorbs_companion=True,
    preferred_file=_text_log_beside,
)

MEMGEN = Layout(
    "memgen",
    has("reward", "token_count", "completion"),
    _KEYS,
    finish=_finish,
    step_in_path=(),
    files_are_numbered=False,
)
