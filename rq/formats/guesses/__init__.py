"""Decide from a file's first records what no single record shows, and correct all of its records alike."""

import os
from collections.abc import Iterable, Iterator

from rq.formats.converter import Converter
from rq.formats.cursor import Cursor
from rq.formats.guesses import episodes, groups, prompts, steps
from rq.formats.layout import FirstRecords, Guess, Layout
from rq.formats.location import step_folder
from rq.formats.records import Record
from rq.formats.source import ConvertedValue, Source

_MOST_RECORDS, _MOST_BYTES = 2048, 8 << 20
_ALWAYS_READ_AGAIN = 64 << 20
# In order: each sees the records as the ones before left them
_FOR_EVERY_LAYOUT = (
    episodes.ROWS_ARE_TURNS,
    steps.STEP_IN_NAME,
    steps.CONSTANT_STEP,
    prompts.SCRIPTED_OPENING,
    prompts.QUESTION_IN_OUTPUT,
    prompts.TRUTH_ADDS_NOTHING,
    groups.KEY_SPANS_PROMPTS,
    groups.TASK_KEY,
    groups.OPENING_LINE_IS_TASK,
    groups.EACH_GROUP_IS_A_TASK,
)


def make_guesses(
    first: list[ConvertedValue], rest: Iterator[ConvertedValue], source: Source, layout: Layout
) -> list[Record]:
    """Make each guess that may apply, correct the first records by it, and keep its verdict in the cursor.

    This moves as many values from `rest` to `first` as the guesses need, and returns their records.
    """
    sample: FirstRecords = FirstRecords(list(_records(first)), source, layout, lambda: _all_records(sample))
    if not sample.records:
        return []
    guesses = [guess for guess in _guesses(layout) if guess.may_apply(sample)]
    if guesses or source.mapping or source.step is not None:
        source.cursor["sample_is_short"] = not _fill_sample(sample, first, rest)
    for guess in guesses:
        if verdict := guess.decide(sample):
            source.cursor.setdefault("verdicts", {})[guess.name] = verdict
            for record in sample.records:
                guess.apply(record, verdict, source)
    if folder := step_folder(source.path, layout):
        is_its_step = source.step is not None or sample.records[0].step == int(folder[1])
        source.cursor["folder_is_step"] = is_its_step or bool(layout.version_in_folder)
    return sample.records


def apply_guesses(converted: Iterator[ConvertedValue], source: Source, layout: Layout) -> Iterator[ConvertedValue]:
    """Correct the rest of a file's records by the verdicts in its cursor."""
    found = source.cursor.get("verdicts", {})
    guesses = [guess for guess in _guesses(layout) if guess.name in found]

    def apply(value: ConvertedValue) -> ConvertedValue:
        for record in _records([value]):
            for guess in guesses:
                guess.apply(record, found[guess.name], source)
        return value

    return map(apply, converted) if guesses else converted


def may_have_changed(cursor: Cursor, path: str) -> bool:
    """Whether a file that has grown should be guessed at again.

    Reading a large one again waits until it has doubled, or following it would take quadratic time.
    """
    size = cursor.get("size_when_guessed")
    is_due = size is not None and (size < _ALWAYS_READ_AGAIN or os.path.getsize(path) >= 2 * size)
    return is_due or cursor.get("sample_is_short", False)


def _all_records(sample: FirstRecords) -> Iterator[Record]:
    """Yield every record of the file, as the verdicts so far leave it."""
    source, cursor = sample.source, sample.source.cursor
    if cursor["sample_is_short"]:
        return iter(sample.records)
    cursor["size_when_guessed"] = os.path.getsize(source.path)
    again = source.afresh()
    again.cursor["verdicts"] = cursor.get("verdicts", {})
    converted = map(Converter(sample.layout, again).convert, again.values_from_start())
    return _records(apply_guesses(converted, again, sample.layout))


def _guesses(layout: Layout) -> tuple[Guess, ...]:
    return *_FOR_EVERY_LAYOUT, *layout.guesses


def _records(converted: Iterable[ConvertedValue]) -> Iterator[Record]:
    return (content for value in converted for content in value.contents if isinstance(content, Record))


def _fill_sample(sample: FirstRecords, first: list[ConvertedValue], rest: Iterator[ConvertedValue]) -> bool:
    """Read on until the sample is full, and return whether the file was long enough for that."""
    size = 0
    while len(first) < _MOST_RECORDS and len(sample.records) < _MOST_RECORDS and size < _MOST_BYTES:
        if (value := next(rest, None)) is None:
            return False
        first.append(value)
        for record in _records([value]):
            sample.records.append(record)
            size += len(record.input or "") + len(record.output or "")
        size = max(size, sample.source.cursor.get("offset", 0))
    return True
