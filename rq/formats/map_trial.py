"""Try a --map on some rows, and say which of its fields give what rollouts have."""

import re

from rq.core.report import Row
from rq.formats.converter import Converter
from rq.formats.homemade.key_names import is_path_or_id, normalise_key
from rq.formats.homemade.nesting import own_keys
from rq.formats.layout import Layout
from rq.formats.records import Record
from rq.formats.source import Source, Value

_ONLY_THE_MAP = Layout("generic", lambda row, source: True)
_NOT_AN_OUTPUT = re.compile(
    r"\b(?:prompts?|questions?|quer(?:y|ies)|inputs?|instructions?|problem|statement|task|system|context|passage|title"
    r"|description|doc|docs|schema|config|configs|template|gold|target|truth|reference|expected|label|canonical|tests?"
    r"|url|path|file|hash|id|name|error|status|info|category|source)$"
)
_NOT_A_SCORE = re.compile(
    r"\b(?:costs?|price|usd|time|seconds|secs|ms|duration|latency|elapsed|tokens?|len|length|size|n|num|count|total"
    r"|k|rate|mean|avg|average|pct|percent|temperature|temp|top|seed|id|idx|index|level|difficulty|turns?|attempt"
    r"|trial|sample|epoch|version|threshold|weight|lr|loss|prob|logprob|confidence)\b(?! (?:reward|score)$)"
)


def sound_fields(rows: list[Row], mapping: dict[str, str], source: Source) -> dict[str, str]:
    """Return the part of a mapping that reads these rows as rollouts are."""
    converter = Converter(_ONLY_THE_MAP, Source(source.path, mapping=mapping, container=source.container))
    contents = [content for row in rows for content in converter.convert(Value(0, row)).contents]
    records = [content for content in contents if isinstance(content, Record)]
    is_sound = {
        "messages": any(record.output for record in records),
        "output": "output" in mapping and _are_outputs(mapping["output"], records),
        "score": "score" in mapping and _are_scores(mapping["score"], records, rows[0]),
    }
    return {name: key for name, key in mapping.items() if is_sound.get(name, True) or name in source.mapping}


def may_name_a_score(key: str) -> bool:
    return not _NOT_A_SCORE.search(_words(key))


def _are_outputs(key: str, records: list[Record]) -> bool:
    if _NOT_AN_OUTPUT.search(_words(key.rstrip(".0123456789"))):
        return False
    sound = [own for own in records if own.output and own.output != own.input and not is_path_or_id(own.output)]
    texts = {own.output or "" for own in sound}
    are_categories = 2 * len(texts) <= len(sound) and all(text.isascii() and " " not in text for text in texts)
    return 2 * len(sound) > len(records) and not are_categories


def _are_scores(key: str, records: list[Record], first_row: Row) -> bool:
    """Whether each rollout has a score of its own, and not that of its question or of the whole file."""
    scores = [record.score for record in records if record.score is not None]
    is_own = key in own_keys(first_row) or key.partition(".")[0] in own_keys(first_row)
    is_one_rate = len(scores) > 2 and len(set(scores)) == 1 and scores[0] not in (0, 1, -1)
    return is_own and bool(scores) and not is_one_rate


def _words(key: str) -> str:
    return normalise_key(key).replace("_", " ")
