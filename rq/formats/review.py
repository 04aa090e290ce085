"""Hold what a layout made of a file's first records against those records, and mend all of them alike."""

from collections.abc import Iterable, Iterator
from typing import Any

from rq.formats.guesses import groups, prompts, steps
from rq.formats.layout import Guess, Layout, Sample
from rq.formats.location import step_folder
from rq.formats.records import Record
from rq.formats.source import Reading, Source

_MOST_RECORDS, _MOST_BYTES = 2048, 8 << 20
# In order: each sees the records as the ones before left them
_FOR_EVERY_LAYOUT = (
    steps.CONSTANT_STEP,
    prompts.SCRIPTED_OPENING,
    prompts.QUESTION_IN_OUTPUT,
    prompts.TRUTH_ADDS_NOTHING,
    groups.KEY_SPANS_PROMPTS,
    groups.TASK_KEY,
    groups.OPENING_LINE_IS_TASK,
    groups.EACH_GROUP_IS_A_TASK,
)


def examine(first: list[Reading], rest: Iterator[Reading], source: Source, layout: Layout) -> None:
    """Moves as many readings from `rest` to `first` as it needs, mends them, and leaves its verdicts in the cursor."""
    sample = Sample(list(_records(first)), source, layout)
    if not sample.records:
        return
    guesses = [guess for guess in _guesses(layout) if guess.may_apply(sample)]
    if guesses or source.mapping or source.step is not None:
        source.cursor["sample_is_short"] = not _extend(sample, first, rest)
    for guess in guesses:
        if verdict := guess.judge(sample):
            source.cursor.setdefault("verdicts", {})[guess.name] = verdict
            for record in sample.records:
                guess.mend(record, verdict, source)
    if folder := step_folder(source.path, layout):
        is_its_step = source.step is not None or sample.records[0].step == int(folder[1])
        source.cursor["folder_is_step"] = is_its_step or bool(layout.version_in_folder)
    _note_idle_options(sample)


def mended(readings: Iterator[Reading], source: Source, layout: Layout) -> Iterator[Reading]:
    found = verdicts(source.cursor)
    guesses = [guess for guess in _guesses(layout) if guess.name in found]

    def mend(reading: Reading) -> Reading:
        for record in _records([reading]):
            for guess in guesses:
                guess.mend(record, found[guess.name], source)
        return reading

    return map(mend, readings) if guesses else readings


def verdicts(cursor: dict[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = cursor.get("verdicts", {})
    return found


def may_change(cursor: dict[str, Any]) -> bool:
    """Whether the file ended before the sample was full."""
    return bool(cursor.get("sample_is_short"))


def _guesses(layout: Layout) -> tuple[Guess, ...]:
    return *_FOR_EVERY_LAYOUT, *layout.guesses


def _records(readings: Iterable[Reading]) -> Iterator[Record]:
    return (content for reading in readings for content in reading.contents if isinstance(content, Record))


def _extend(sample: Sample, first: list[Reading], rest: Iterator[Reading]) -> bool:
    """Returns whether the sample is full."""
    size = 0
    while len(first) < _MOST_RECORDS and len(sample.records) < _MOST_RECORDS and size < _MOST_BYTES:
        if (reading := next(rest, None)) is None:
            return False
        first.append(reading)
        for record in _records([reading]):
            sample.records.append(record)
            size += len(record.input or "") + len(record.output or "")
        size = max(size, sample.source.cursor.get("offset", 0))
    return True


def _note_idle_options(sample: Sample) -> None:
    source = sample.source
    if source.step is not None and any(record.step != source.step for record in sample.records):
        source.note("--step is for records without a step, and these have their own")
    for name, key in source.mapping.items():
        is_noted = any(note.startswith(f"--map names {key},") for note in source.notes)
        field = "output" if name == "messages" else name
        if not is_noted and all(getattr(record, field) is None for record in sample.records):
            source.note(f"--map {name}={key} gives no {name} in any of the first records")
