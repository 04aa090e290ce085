"""Apply a layout, and the user's --map, to the values of one file."""

import re
from collections.abc import Callable
from typing import Any

from xxhash import xxh3_64_hexdigest

from rq.core import jsontext
from rq.core.report import Row
from rq.core.values import INT64, MISSING, as_integer, as_number, dig
from rq.formats.homemade.nesting import NestedRow, unnest
from rq.formats.layout import COMMON_KEYS, Layout
from rq.formats.location import step_in_path
from rq.formats.records import Filler, Record, Rejected, fill_from_conversation, has_assistant_turn, set_text
from rq.formats.scores import formula_score, sum_components, weighted_terms
from rq.formats.source import ConvertedValue, Source, Value


def _identifier(value: Any) -> str | None:
    return None if value is None or value == "" else jsontext.as_text(value)


def _count(value: Any) -> int | None:
    number = as_integer(value)
    return None if number is None or number < 0 else number


def _split(value: Any) -> str | None:
    found = re.match(r"(train)|val|eval|test", value.lower()) if isinstance(value, str) else None
    return found and ("train" if found[1] else "val")


_FIELD_PARSERS: dict[str, Callable[[Any], Any]] = {
    "score": as_number,
    "step": as_integer,
    "split": _split,
    "request_id": _identifier,
    "group_id": _identifier,
    "episode": _identifier,
    "task": _identifier,
    "run": _identifier,
    "ground_truth": lambda value: value,
    "stop_reason": lambda value: value or None if isinstance(value, str) else None,
    "tokens": _count,
    "advantage": as_number,
}
_READY_TYPES = {"input": str, "output": str, "score": float, "step": int, "request_id": str, "ground_truth": str}
_TOTALS = ("total", "totals", "sum", "mean", "average", "overall")
_STAY_IN_EXTRA = frozenset({"group_id", "episode", "task", "run"})  # The database holds at most their hash


def _is_no_rollout(record: Record, row: Row) -> bool:
    """Whether a spreadsheet's row without an output is one of units, of remarks or of totals."""
    first_cell = next(filter(None, row.values()), "")
    return (not record.input and record.score is None) or str(first_cell).strip(" :").lower() in _TOTALS


class Converter:
    def __init__(self, layout: Layout, source: Source) -> None:
        self.layout, self.source = layout, source
        self._key_names = {name: keys.split() for name, keys in {**COMMON_KEYS, **layout.keys}.items()}
        self._guessed = source.cursor.get("keys", {})
        for name, key in self._guessed.items():
            self._key_names[name] = [key, *self._key_names[name]] if key else []
        self._key_names |= {name: [key] for name, key in source.mapping.items()}
        self._plans: dict[tuple[str, ...], list[tuple[str, list[str], type | None]]] = {}
        self._path_step = step_in_path(source.path, layout)
        self._mapped = [name for name in source.mapping if name != "messages"]
        self._line = 0
        self.unmatched = set(source.mapping)  # Fields whose --map no row has had yet

    def convert(self, value: Value) -> ConvertedValue:
        self._line = value.line
        contents = self._contents(value.data)
        if self.source.group_size:
            for content in contents:
                self._count_into_group(content, self.source.group_size)
        return ConvertedValue(value.line, contents, value.replaced)

    def _contents(self, value: Any) -> list[Record | Rejected | Filler]:
        source = self.source
        if not isinstance(value, dict) or not (self.layout.rows or "records" in source.cursor):
            return [self._record(value)]
        try:
            rows = unnest(value, source.cursor["records"], source) if "records" in source.cursor else [value]
            if split_up := self.layout.rows:
                rows = [part for row in rows for part in (split_up(row, source) if isinstance(row, dict) else [row])]
        except SHAPE_ERRORS as error:
            return [self._reject_shape(error)]
        return [self._record(row) for row in rows]

    def _record(self, row: Any) -> Record | Rejected | Filler:
        if not isinstance(row, dict):
            return row if isinstance(row, Rejected | Filler) else Rejected("not a JSON object")
        record, layout, source = Record(extra=row.copy()), self.layout, self.source
        try:
            has_output = self._fill(record, row)
            if not (source.has_types or record.output) and _is_no_rollout(record, row):
                has_output = False
            if not has_output and (layout.needs_output or "output" in source.mapping):
                return Rejected(f"no output in this record. Its keys: {', '.join(list(row)[:12]) or 'none'}")
            if record.step is None or layout.prefers_step_in_path:
                self._choose_step(record)
            if type(row) is NestedRow and record.group_id is None:
                record.group_id = row.group_key
            mapped = [(name, getattr(record, name)) for name in self._mapped] if self._mapped else ()
            filler = layout.finish and layout.finish(record, source)
        except SHAPE_ERRORS as error:
            return self._reject_shape(error)
        for name in ("tokens", "stop_reason") if record.tokens or record.stop_reason else ():
            setattr(record, name, _FIELD_PARSERS[name](getattr(record, name)))  # A layout may have taken them on trust
        for name, value in mapped:
            if value is not None or name != "step":
                setattr(record, name, value)
        if record.task is not None and "task" in source.mapping and "group_id" not in source.mapping:
            record.group_id = None
        return filler or record

    def _choose_step(self, record: Record) -> None:
        in_path, source = self._path_step, self.source
        if record.step is None:
            record.step = in_path.number if in_path and source.step is None else source.step
        elif in_path and in_path.is_writers_own and "step" not in source.mapping:
            record.step = in_path.number

    def _reject_shape(self, error: Exception) -> Rejected:
        detail = f"no {error}" if isinstance(error, KeyError) else error
        return Rejected(f"not a {self.layout.name} record ({detail})")

    def _plan(self, row: Row) -> list[tuple[str, list[str], type | None]]:
        """List the keys worth trying for each field. Rows of a file mostly share their keys, so the list is cached."""
        shape = tuple(row)
        if shape not in self._plans:
            if len(self._plans) > 100:
                self._plans.clear()
            mapped = self.source.mapping
            possible = {
                name: [key for key in keys if name in mapped or key in row or key.partition(".")[0] in row]
                for name, keys in self._key_names.items()
            }
            if "messages" in mapped and "output" not in mapped and has_assistant_turn(dig(row, mapped["messages"])):
                possible["output"] = []
            self._plans[shape] = [
                (name, keys, None if name in mapped or name in self._guessed else _READY_TYPES.get(name))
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
                if value is MISSING and name == "score" and name in self.source.mapping:
                    value = formula_score(key, row)
                if value is MISSING:
                    continue
                self.unmatched.discard(name)
                if name == "messages":
                    has_output |= fill_from_conversation(record, value)
                    break
                has_output |= name == "output"
                if self._set(record, name, key, value):
                    break
        return has_output

    def _set(self, record: Record, name: str, key: str, value: Any) -> bool:
        """Set a field from a key, and return whether no further key need be tried.

        The key leaves `extra` only if the record now says all that it said.
        """
        if name in ("input", "output"):
            if name == "output" and value is None and not self.source.has_types:
                value = ""
            if set_text(record, name, value):
                record.extra.pop(key, None)
            return value is not None
        if name == "score" and isinstance(value, dict):
            own = next((value[part] for part in ("score", "reward", "total") if part in value), MISSING)
            record.score = sum_components(value, self.source) if own is MISSING else as_number(own)
            return True
        read = _FIELD_PARSERS[name](value)
        if read is None and isinstance(value, str) and name in ("score", "advantage"):
            read = self._parse_odd_number(name, value)
        if name == "advantage" and read is None and self._is_nonfinite(value):
            record.has_nonfinite_advantage = True
        setattr(record, name, read)
        says_all = value is None or (read is not None and (name != "split" or read == value))
        if says_all and name not in _STAY_IN_EXTRA and key != self._guessed.get(name):
            record.extra.pop(key, None)
        return read is not None or name == "score"  # A NaN score must not give way to some other number

    def _is_nonfinite(self, value: Any) -> bool:
        if value is None:
            return self.layout.writes_nan_as_null
        return isinstance(value, float | str) and str(value).lower().lstrip("+-") in ("nan", "inf", "infinity")

    def _parse_odd_number(self, name: str, text: str) -> float | None:
        """Read a decimal comma in a file whose cells are parted by semicolons, and note any other odd number."""
        source = self.source
        number = as_number(text.replace(",", ".")) if source.cursor.get("delimiter") == ";" else None
        if number is None and any(map(str.isdigit, text)) and source.count("odd_numbers") == 1:
            source.note(
                f"{name} '{text[:40]}' at line {self._line} of {source.name} is no plain number, so it is null, as are"
                " others like it. Write it as in -1250.5"
            )
        return number

    def _count_into_group(self, record: Record | Rejected | Filler, size: int) -> None:
        """Put a row into a group by its place within its step, for --group-size. A rejected row takes a place too."""
        cursor = self.source.cursor
        if isinstance(record, Record):
            cursor["counting"] = f"{record.split}/{record.step}"
        counts = cursor.setdefault("counts", {})
        step = cursor.get("counting", "")
        number, first_output = counts.get(step) or counts.pop("", None) or (0, None)
        if number % size == 0:
            first_output = None
        if isinstance(record, Record):
            first_output = first_output or xxh3_64_hexdigest((record.output or "").encode())
            record.group_id = f"{self.source.name}:{number // size}:{first_output}"  # Shards may share a name
        counts[step] = number + 1, first_output

    def missing_keys(self, row: Row) -> list[str]:
        """List the --map keys that no row so far has had, and the keys of a score formula that this row lacks."""
        mapping = self.source.mapping
        missing = [mapping[name] for name in sorted(self.unmatched)]
        if "score" in mapping and "score" not in self.unmatched and dig(row, mapping["score"], MISSING) is MISSING:
            missing += [key for _, key in weighted_terms(mapping["score"]) if dig(row, key, MISSING) is MISSING]
        return missing


# A layout may assume its writer's shapes; a record that breaks them is rejected, and the rest are read
SHAPE_ERRORS = (ValueError, TypeError, LookupError, AttributeError, OverflowError)
