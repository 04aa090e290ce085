"""Suggest options for a file that rq can't read by itself: its likeliest keys if they pass a trial, or else blanks."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from statistics import fmean
from typing import Any, NamedTuple

from rq.conversation.messages import as_turns
from rq.core import jsontext
from rq.core.report import Row
from rq.core.values import as_number
from rq.core.wording import shortened
from rq.formats.homemade.key_names import KEY_NAMES, find_key, is_text, normalise_key
from rq.formats.homemade.nesting import is_other_list, lists_in, own_keys, unnest
from rq.formats.layout import are_lists, table_rows
from rq.formats.map_trial import may_name_a_score, sound_fields
from rq.formats.records import has_assistant_turn
from rq.formats.source import Source

_ROWS_LOOKED_AT, _DEEPEST, _EXAMPLE_LENGTH = 200, 4, 50
_SOUNDS_LIKE = {
    "input": re.compile(r"prompt|question|quer|input|instruct|problem|ask"),
    "output": re.compile(r"respon|output|complet|generat|repl[yi]"),
    "score": re.compile(r"reward|score|correct|grade|success|pass|acc"),
}

_Columns = dict[str, list[Any]]


class Suggestion(NamedTuple):
    keys: list[str]
    options: list[str]  # Empty if there is no text
    examples: Sequence[str] = ()  # A line for each key, if the options have blanks for the user to fill in


def suggest_options(values: list[Row], source: Source) -> Suggestion:
    rows = [row for value in values for row in _rows_of_table(value)]
    path = _list_with_most_text(rows[0], source) if rows else None
    if path:
        rows = [row for value in rows for row in _rows_at(value, path, source)]
    rows = rows[:_ROWS_LOOKED_AT]
    columns: _Columns = defaultdict(list)
    for row in rows:
        for key, value in _leaves(row):
            columns[key].append(value)
    columns = {key: values for key, values in columns.items() if 2 * len(values) >= len(rows)}
    own = own_keys(rows[0]) if rows else []
    mapping = {name: key for name, key in source.mapping.items() if key in columns or name == "score"}
    likeliest = _likeliest(columns, own, mapping, source)
    keys = list(dict.fromkeys(key for row in rows for key in row))
    if not likeliest.keys() & {"output", "messages"}:
        return Suggestion(keys, [])
    sound = sound_fields(rows, likeliest, source)
    if _is_convincing(sound, path, source):
        return Suggestion(keys, _options(path, sound))
    blanks = dict.fromkeys(("input", "output", "score"), "KEY")
    return Suggestion(keys, _options(path, blanks), [_example(key, values[0]) for key, values in columns.items()])


def _is_convincing(mapping: dict[str, str], path: str | None, source: Source) -> bool:
    """Whether something shows that the output is a model's: its name, or else a prompt and a score beside it."""
    if path and is_other_list(path):
        return False
    if "messages" in mapping or "output" not in mapping:
        return "messages" in mapping
    is_named_so = "output" in source.mapping or _sounds_like("output", mapping["output"])
    may_be_the_truth = normalise_key(mapping["output"]) in KEY_NAMES["ground_truth"]
    is_graded = "score" in mapping and (not may_be_the_truth or _sounds_like("score", mapping["score"]))
    return is_named_so or (is_graded and "input" in mapping)


def _options(path: str | None, mapping: dict[str, str]) -> list[str]:
    records = ["--records", path] if path else []
    return records + [word for name, key in mapping.items() for word in ("--map", f"{name}={key}")]


def _example(key: str, value: Any) -> str:
    kinds = {str: "text", bool: "boolean", list: "messages", dict: "message"}
    return f"{key} ({kinds.get(type(value), 'number')}): {shortened(jsontext.dumps(value), _EXAMPLE_LENGTH)}"


def _rows_of_table(value: Row) -> list[Row]:
    with suppress(ValueError, TypeError):
        return list(table_rows(value)) if are_lists(value, "columns", "data") else [value]
    return [value]


def _rows_at(value: Row, path: str, source: Source) -> list[Row]:
    with suppress(ValueError):
        return [row for row in unnest(value, path, Source(source.path)) if isinstance(row, dict)]
    return []


def _list_with_most_text(value: Row, source: Source) -> str | None:
    """Find the innermost list of several rows that holds most of the value's text."""
    best, enough = None, _amount_of_text(value) / 3
    for path in lists_in(value):
        rows = _rows_at(value, path, source)
        amount = sum(_amount_of_text([row[key] for key in own_keys(row)]) for row in rows)
        if len(rows) > 1 and amount > enough:
            best, enough = path, amount / 2
    return best


def _amount_of_text(value: Any) -> int:
    if isinstance(value, dict | list):
        return sum(map(_amount_of_text, value.values() if isinstance(value, dict) else value))
    return len(value) if isinstance(value, str) else 0


def _leaves(value: Any, path: str = "", depth: int = _DEEPEST) -> Iterator[tuple[str, Any]]:
    if path and (not isinstance(value, dict | list) or as_turns(value)):
        if value is not None and path == path.strip() and path.isprintable():
            yield path, value
    elif depth:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value[:1]):
            yield from _leaves(item, f"{path}.{key}" if path else str(key), depth - 1)


def _likeliest(columns: _Columns, own: list[str], mapping: dict[str, str], source: Source) -> dict[str, str]:
    """Complete the user's own mapping with the likeliest key for each field that it lacks."""
    columns = {key: values for key, values in columns.items() if key not in mapping.values()}
    numbers = {key for key, values in columns.items() if all(_is_number(value, source) for value in values)}
    texts = {key: values for key, values in columns.items() if key not in numbers and all(map(is_text, values))}
    found: dict[str, str | None] = {}
    if not mapping.keys() & {"output", "messages"}:
        conversations = [key for key, values in texts.items() if has_assistant_turn(values[0]) and len(values[0]) > 1]
        owned = [key for key in texts if key in own or key.partition(".")[0] in own]
        found = {"messages": conversations[0]} if conversations else {"output": _likeliest_text("output", texts, owned)}
    if "messages" not in found | mapping:
        found["input"] = _likeliest_text("input", texts, [key for key in texts if key != found.get("output")])
    may_be_scores = {key: values for key, values in columns.items() if key in numbers and may_name_a_score(key)}
    found["score"] = _likeliest_score(may_be_scores, (found | mapping).get("output") or "")
    return {name: key for name, key in found.items() if key} | mapping


def _is_number(value: Any, source: Source) -> bool:
    return as_number(value) is not None and not (source.has_types and isinstance(value, str))


def _likeliest_text(name: str, texts: _Columns, keys: list[str]) -> str | None:
    """Choose the key of the input or output: by name, then by being prose, by repeating, and by length."""

    def is_prose(key: str) -> bool:
        return any(not isinstance(text, str) or " " in text or not text.isascii() for text in texts[key])

    def likelihood(key: str) -> tuple[bool, bool, bool, bool, float]:
        sounds_otherwise = _sounds_like("input" if name == "output" else "output", key)
        repeats = 1 < len(set(map(str, texts[key]))) <= len(texts[key]) / 2
        length = fmean(map(_amount_of_text, texts[key]))
        return _sounds_like(name, key), not sounds_otherwise, is_prose(key), repeats == (name == "input"), length

    best = max(keys, key=likelihood, default=None)
    return best if best and (name == "output" or is_prose(best) or _sounds_like(name, best)) else None


def _likeliest_score(numbers: _Columns, output: str) -> str | None:
    """Choose the key of the score: by name, or else one that varies in a small range and doesn't count up.

    Of several, it takes the one that is named most like the output, as `base_correct` is like `base_response`.
    """
    named = [key for key in numbers if _sounds_like("score", key)]
    for key, column in numbers.items():
        values = [as_number(value) or 0 for value in column]
        counts_up = len(values) > 2 and values == sorted(values)
        if len(set(values)) > 1 and max(map(abs, values)) <= 10 and not counts_up and not find_key("step", {key: 1}):
            named.append(key)
    words = set(normalise_key(output).split("_"))
    return max(named, key=lambda key: len(words.intersection(normalise_key(key).split("_"))), default=None)


def _sounds_like(name: str, key: str) -> bool:
    return _SOUNDS_LIKE[name].search(normalise_key(key)) is not None
