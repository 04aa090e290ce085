"""Apply a layout, and the user's --map, to the values of one file."""

import re
from collections.abc import Callable
from typing import Any

from rq.conversation import chat
from rq.core import jsontext
from rq.core.report import Row
from rq.core.values import INT64, MISSING, as_integer, as_number, dig
from rq.formats.layout import COMMON_KEYS, Layout
from rq.formats.records import Filler, Record, Rejected
from rq.formats.scores import formula_score, sum_components, weighted_terms
from rq.formats.source import Reading, Source, Value


def _identifier(value: Any) -> str | None:
    return None if value is None or value == "" else jsontext.as_text(value)


def _count(value: Any) -> int | None:
    number = as_integer(value)
    return None if number is None or number < 0 else number


def _split(value: Any) -> str | None:
    found = re.match(r"(train)|val|eval|test", value.lower()) if isinstance(value, str) else None
    return found and ("train" if found[1] else "val")


_READERS: dict[str, Callable[[Any], Any]] = {
    "score": as_number,
    "step": as_integer,
    "split": _split,
    "request_id": _identifier,
    "group_id": _identifier,
    "episode": _identifier,
    "ground_truth": lambda value: value,
    "stop_reason": lambda value: value or None if isinstance(value, str) else None,
    "tokens": _count,
    "advantage": as_number,
}
_READY_TYPES = {"input": str, "output": str, "score": float, "step": int, "request_id": str, "ground_truth": str}
_STAY_IN_EXTRA = frozenset({"group_id", "episode"})  # The record holds only their hash


class Converter:
    def __init__(self, layout: Layout, source: Source) -> None:
        self.layout, self._source = layout, source
        self._spellings = {name: keys.split() for name, keys in {**COMMON_KEYS, **layout.keys}.items()}
        self._spellings |= {name: [key] for name, key in source.mapping.items()}
        self._plans: dict[tuple[str, ...], list[tuple[str, list[str], type | None]]] = {}
        found = (re.findall(pattern, source.path) for pattern in layout.step_in_path)
        self._path_step = next((as_integer(numbers[-1]) for numbers in found if numbers), None)
        self._mapped = [name for name in source.mapping if name != "messages"]
        self.unmatched = set(source.mapping)  # Fields whose --map no row has had yet

    def reading(self, value: Value) -> Reading:
        return Reading(value.line, self._convert(value.data), value.replaced)

    def _convert(self, value: Any) -> list[Record | Rejected | Filler]:
        if self.layout.rows is None or not isinstance(value, dict):
            return [self._record(value)]
        try:
            rows = list(self.layout.rows(value, self._source))
        except _MISSHAPEN as error:
            return [self._misshapen(error)]
        return [self._record(row) for row in rows]

    def _record(self, row: Any) -> Record | Rejected | Filler:
        if not isinstance(row, dict):
            return row if isinstance(row, Rejected) else Rejected("not a JSON object")
        record, layout = Record(extra=row.copy()), self.layout
        try:
            has_output = self._fill(record, row)
            if not has_output and (layout.needs_output or "output" in self._source.mapping):
                return Rejected(f"no output in this record. Its keys: {', '.join(list(row)[:12]) or 'none'}")
            if self._path_step is not None and (
                record.step is None or (layout.path_knows_step_best and "step" not in self._source.mapping)
            ):
                record.step = self._path_step
            if layout.finish is None:
                return record
            mapped = [(name, getattr(record, name)) for name in self._mapped] if self._mapped else ()
            filler = layout.finish(record, self._source)
        except _MISSHAPEN as error:
            return self._misshapen(error)
        for name in ("tokens", "stop_reason") if record.tokens or record.stop_reason else ():
            setattr(record, name, _READERS[name](getattr(record, name)))  # A layout may have taken them on trust
        for name, value in mapped:
            setattr(record, name, value)
        return filler or record

    def _misshapen(self, error: Exception) -> Rejected:
        detail = f"no {error}" if isinstance(error, KeyError) else error
        return Rejected(f"not a {self.layout.name} record ({detail})")

    def _plan(self, row: Row) -> list[tuple[str, list[str], type | None]]:
        """The spellings worth trying. Rows of a file mostly share their keys, so this is worked out once."""
        shape = tuple(row)
        if shape not in self._plans:
            if len(self._plans) > 100:
                self._plans.clear()
            mapped = self._source.mapping
            possible = {
                name: [key for key in keys if name in mapped or key in row or key.partition(".")[0] in row]
                for name, keys in self._spellings.items()
            }
            self._plans[shape] = [
                (name, keys, None if name in mapped else _READY_TYPES.get(name))
                for name, keys in possible.items()
                if keys
            ]
        return self._plans[shape]

    def _fill(self, record: Record, row: Row) -> bool:
        has_output = False
        extra = record.extra
        for name, keys, ready_type in self._plans.get(tuple(row)) or self._plan(row):
            if type(value := row.get(keys[0])) is ready_type and value != "" and (name != "step" or value in INT64):
                setattr(record, name, value)  # The usual case, and most of the time that reading takes
                extra.pop(keys[0], None)
                has_output = has_output or name == "output"
                continue
            for key in keys:
                value = row[key] if key in row else dig(row, key, MISSING)
                if value is MISSING and name == "score" and name in self._source.mapping:
                    value = formula_score(key, row)
                if value is MISSING:
                    continue
                self.unmatched.discard(name)
                if name == "messages":
                    has_output |= _fill_from_conversation(record, value, has_output)
                    break
                has_output |= name == "output"
                if self._set(record, name, key, value):
                    break
        return has_output

    def _set(self, record: Record, name: str, key: str, value: Any) -> bool:
        """Returns whether the field is settled. A key leaves `extra` only if the record now says all that it said."""
        if name in ("input", "output"):
            if _set_text(record, name, value):
                record.extra.pop(key, None)
            return value is not None
        if name == "score" and isinstance(value, dict):
            own = next((value[part] for part in ("score", "reward", "total") if part in value), MISSING)
            record.score = sum_components(value, self._source) if own is MISSING else as_number(own)
            return True
        read = _READERS[name](value)
        setattr(record, name, read)
        says_all = value is None or (read is not None and (name != "split" or read == value))
        if says_all and name not in _STAY_IN_EXTRA:
            record.extra.pop(key, None)
        return read is not None or name == "score"  # A NaN score must not give way to some other number

    def missing_keys(self, row: Any) -> list[str]:
        """The --map keys that no row so far has had, and the parts of a score formula that this one lacks."""
        mapping = self._source.mapping
        missing = [mapping[name] for name in sorted(self.unmatched)]
        if "score" in mapping and "score" not in self.unmatched and isinstance(row, dict):
            first = next(iter(self.layout.rows(row, self._source)), row) if self.layout.rows else row
            if dig(first, mapping["score"], MISSING) is MISSING:
                missing += [key for _, key in weighted_terms(mapping["score"]) if dig(first, key, MISSING) is MISSING]
        return missing


# A layout may assume its writer's shapes; a record that breaks them is rejected, and the rest are read
_MISSHAPEN = (ValueError, TypeError, LookupError, AttributeError, OverflowError)


def _set_text(record: Record, name: str, value: Any) -> bool:
    """Returns False for messages, which stay in `extra` too."""
    turns = None if type(value) is str else chat.as_turns(value)
    if turns is None:
        setattr(record, name, None if value is None else jsontext.as_text(value))
    elif name == "input":
        record.input = chat.render_input(turns)
    else:
        record.output, record.foreign_spans = chat.render_output(turns)
    return turns is None


def _fill_from_conversation(record: Record, messages: Any, has_output: bool) -> bool:
    turns = chat.as_turns(chat.decoded(messages))
    if not turns:
        return False
    start = chat.first_model_turn(turns)
    if has_output and record.output is not None:
        start = start if turns[-1].role == "assistant" else len(turns)
    elif start < len(turns):
        record.output, record.foreign_spans = chat.render_output(turns[start:])
    if record.input is None:
        record.input = chat.render_input(turns[:start]) or None
    return True
