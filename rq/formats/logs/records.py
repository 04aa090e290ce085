"""Metrics as records with a step: JSON Lines, CSV, and the `trainer_state.json` of Transformers."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from rq.core.report import Row
from rq.formats.containers.delimited import is_csv
from rq.formats.containers.json_stream import JSON
from rq.formats.logs.log_format import LogFormat, Scalars, is_a_metric, may_be_written_on, step_in
from rq.formats.reading import plain_values
from rq.formats.source import Source

_HOLDERS = ("data", "metrics")  # verl's and miles' keys for all the values of a step
_NOT_FINITE = ("NaN", "Infinity", "-Infinity")
_NUMERIC = r"(?i)[-+0-9.e]+|-?nan|-?inf(?:inity)?"
_OF_THE_CLOCK = re.compile("time|date|percentage")
_NAME_KEYS, _VALUE_KEYS = ("name", "metric", "tag", "key"), ("value", "Value")  # In a table with a row for each value
_RECORDS_LOOKED_AT, _LONGEST_LABEL, _LARGEST_FIRST_RECORD = 20, 60, 4 << 20


def _is_trainer_state(_: Source, head: bytes) -> bool:
    """It is one object, in which `log_history` comes after a few plain keys."""
    return JSON.starts(head) and bool(re.match(rb'[^}]*(?:\{\})?[^}]*"log_history"', head[:4096]))


def _read_trainer_state(source: Source) -> Iterator[Scalars]:
    for state in _records(source):
        history = state.get("log_history")
        for record in history if isinstance(history, list) else ():
            if isinstance(record, dict) and (scalars := _scalars_in(record, source)):
                yield scalars


def _recognise(source: Source, head: bytes) -> bool:
    """Unlike rollouts, a log's records have mostly numbers, no long text, and no two alike for one step."""
    if not (JSON.starts(head) or is_csv(source, head)):
        return False
    source.max_record_size = _LARGEST_FIRST_RECORD
    records = [value.data for value in islice(plain_values(source), _RECORDS_LOOKED_AT)]
    logged = [(own, scalars) for own in records if isinstance(own, dict) and (scalars := _scalars_in(own, source))]
    kinds = {(step, *values) for _, (step, values) in logged}
    are_distinct = 2 * len(kinds) > len(logged)
    return 2 * len(logged) > len(records) and are_distinct and all(_is_numeric(*pair) for pair in logged[:-1] or logged)


def _is_numeric(record: Row, scalars: Scalars) -> bool:
    if _is_one_value(record):
        return True
    keys = [key for key in record if key not in scalars[1] and is_a_metric(key) and not _OF_THE_CLOCK.search(key)]
    others = [record[key] for key in keys if record[key]]
    texts = [value for value in others if isinstance(value, str | list) and not re.fullmatch(_NUMERIC, str(value))]
    return len(texts) < len(scalars[1]) and all(isinstance(text, str) and len(text) <= _LONGEST_LABEL for text in texts)


def _read(source: Source) -> Iterator[Scalars]:
    for record in _records(source):
        if "log_history" not in record and (scalars := _scalars_in(record, source)):  # ms-swift ends with a repeat
            yield scalars


def _records(source: Source) -> Iterator[Row]:
    for value in plain_values(source, is_resumed=True):
        if source.cursor.get("last_row_is_open"):
            source.cursor.clear()  # type: ignore[attr-defined]  # That row may go on, so the next reading starts over
            source.unfinished = may_be_written_on(source.path)
            if source.unfinished:
                return
        if isinstance(value.data, dict):
            yield value.data


def _scalars_in(record: Row, source: Source) -> Scalars | None:
    if (step := step_in(record)) is None:
        return None
    if _is_one_value(record):
        name = next((record[key] for key in _NAME_KEYS if key in record), source.stem)
        record = {str(name): next(record[key] for key in _VALUE_KEYS if key in record)}
    values = dict(_numbers_in(record if source.has_types else _without_chart_columns(record), "", source.has_types))
    if isinstance(data := record.get("data"), dict):  # verl writes NaN and the infinities as null
        values |= {name: math.nan for name, value in data.items() if value is None}
    return (step, values) if values else None


def _is_one_value(record: Row) -> bool:
    has_a_name = any(isinstance(record.get(key), str) for key in _NAME_KEYS) or "Wall time" in record
    return has_a_name and any(key in record for key in _VALUE_KEYS) and len(record) <= 5


def _without_chart_columns(row: Row) -> Row:
    """A W&B chart is exported with three columns for each run and metric. With one run, the metric's name is enough."""
    kept = {key: value for key, value in row.items() if not key.endswith(("__MIN", "__MAX"))}
    runs = {key.partition(" - ")[0] for key in kept if f"{key}__MIN" in row}
    return {key.partition(" - ")[2] or key: value for key, value in kept.items()} if len(runs) == 1 else kept


def _numbers_in(record: Row, prefix: str, has_types: bool) -> Iterator[tuple[str, float]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _numbers_in(value, prefix if key in _HOLDERS and not prefix else f"{prefix}{key}/", has_types)
        elif is_a_metric(key) and key and (isinstance(value, int | float) or value in _NOT_FINITE or not has_types):
            with suppress(ValueError, TypeError, OverflowError):
                yield prefix + key, float(value)


TRAINER_STATE = LogFormat("trainer_state", _is_trainer_state, _read_trainer_state, is_cumulative=True)
RECORDS = LogFormat("records", _recognise, _read)
