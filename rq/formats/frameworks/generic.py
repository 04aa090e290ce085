"""Rows with common key spellings or chat messages, and anything else through --map."""

from rq.conversation.messages import as_turns
from rq.core.report import Row
from rq.core.values import MISSING, dig
from rq.formats.homemade.key_names import find_key, is_clearly_a_rollout, is_path_or_id, normalise_key
from rq.formats.layout import COMMON_KEYS, Layout
from rq.formats.records import Record, has_assistant_turn
from rq.formats.source import Source

_OTHER_MODELS = frozenset({"judge", "grader", "critic", "annotator", "simulator"})
_OUTPUTS = COMMON_KEYS["output"].split()


def _has_any(row: Row, *fields: str) -> bool:
    return any(key in row for name in fields for key in COMMON_KEYS[name].split())


def looks_like_a_rollout(row: Row, source: Source) -> bool:
    """Tell a rollout from metrics and configurations, which have no text beside a prompt or a score."""
    if mapped := source.mapping.get("output") or source.mapping.get("messages"):
        return dig(row, mapped, MISSING) is not MISSING
    if not source.was_named and _is_something_else(row, source):
        return False
    if "records" in source.cursor:
        return bool(find_key("output", row) or find_key("messages", row))
    if source.has_types and _has_common_keys(row, source):
        return True
    return is_clearly_a_rollout(row, list(row), is_expected=source.was_named or bool(source.mapping))


def _is_something_else(row: Row, source: Source) -> bool:
    """Whether a row without a score is a manifest, or a call to another model than the one that is being judged."""
    if find_key("score", row):
        return False
    return is_path_or_id(row.get("output")) or not _OTHER_MODELS.isdisjoint(normalise_key(source.stem).split("_"))


def _has_common_keys(row: Row, source: Source) -> bool:
    if any(has_assistant_turn(row.get(key)) for key in COMMON_KEYS["messages"].split()):
        return True
    has_text = any(isinstance(row.get(key), str) or as_turns(row.get(key)) is not None for key in _OUTPUTS)
    return has_text and (bool(source.mapping) or _has_any(row, "input", "score", "step", "request_id"))


def _count_tokens(record: Record, _: Source) -> None:
    if isinstance(tokens := record.extra.get("response_tokens"), list):
        record.tokens = len(tokens)


GENERIC = Layout("generic", looks_like_a_rollout, is_homemade=True)

RL_LOGGING_BOARD = Layout(
    "rlloggingboard",
    lambda row, _: (
        {"prompt", "response", "reward"} <= row.keys() and ("ref_response" in row or "response_tokens" in row)
    ),
    finish=_count_tokens,
)
