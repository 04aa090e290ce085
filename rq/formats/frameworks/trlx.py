"""trlX's epoch-<time>.json: token ids, with no text, step or score."""

import os
import re
from contextlib import suppress
from pathlib import Path

from rq.core import jsontext
from rq.core.values import as_number, dig
from rq.formats import token_ids
from rq.formats.layout import Layout, has
from rq.formats.records import Record
from rq.formats.scores import total
from rq.formats.source import Source, Value, plain_name

_EPOCH_FILE = re.compile(r"epoch-([0-9]+(?:\.[0-9]+)?)\.json")
_NULL_BUG = "only nulls: a known bug of trlX v0.4 to v0.7.0 discards every rollout. Install trlX from its main branch"


def _configured_tokenizer(source: Source) -> str | None:
    with suppress(OSError, ValueError):
        config = jsontext.loads(Path(source.beside("config.json")).read_bytes())
        name = dig(config, "tokenizer.tokenizer_path") or dig(config, "model.tokenizer_path")
        return name if isinstance(name, str) else None
    return None


def _file_number(source: Source) -> int | None:
    names = map(plain_name, os.listdir(source.beside(".")))
    times = {float(found[1]) for found in map(_EPOCH_FILE.fullmatch, names) if found}
    own = _EPOCH_FILE.fullmatch(source.name)
    return own and sum(time < float(own[1]) for time in times)


def _finish(record: Record, source: Source) -> None:
    if "tokenizer" not in source.cache:
        token_ids.tokenizer_for(source, _configured_tokenizer(source))
        source.cursor.setdefault("step", _file_number(source))
        source.note("trlX records no step: its files are numbered from 0, in time order")
    record.step = source.cursor["step"]
    response = record.extra["response_tensor"]
    token_ids.decode_into(record, source, record.extra["query_tensor"], response)
    if loaded := source.cache["tokenizer"]:  # Only the tokenizer can tell padding from text
        record.tokens = sum(token not in loaded.special_ids for token in response)
    if isinstance(rewards := record.extra.get("rewards"), list):
        record.score = total([as_number(reward) for reward in rewards])
        source.note("score is the sum of trlX's per-token rewards, so it includes the KL penalty")


def _explain_refusal(source: Source, seen: list[Value]) -> str | None:
    may_be_ours = source.was_named or _EPOCH_FILE.fullmatch(source.name)
    return _NULL_BUG if may_be_ours and all(value.data is None for value in seen) else None


TRLX = Layout(
    "trlx",
    has("query_tensor", "response_tensor"),
    {"score": ""},
    finish=_finish,
    needs_output=False,
    step_in_path=(),
    files_are_numbered=False,
    explain_refusal=_explain_refusal,
)
