"""Guess the step where the records have none, or only a placeholder: from the model's name, or from the path."""

import glob
import os
from contextlib import suppress
from functools import lru_cache

from rq.core.values import dig, natural_key
from rq.formats.converter import Converter
from rq.formats.layout import FirstRecords, Guess
from rq.formats.location import PathStep, step_in_name, step_in_path
from rq.formats.records import Record
from rq.formats.run_evidence import run_keys_among
from rq.formats.source import NotRolloutsError, Source

_PLACEHOLDERS = (0, -1)


def _differs_from_the_path(sample: FirstRecords) -> bool:
    source, first = sample.source, sample.records[0]
    in_path = step_in_path(source.path, sample.layout)
    may_guess = source.step is None and "step" not in source.mapping and not first.exported
    return may_guess and in_path is not None and first.step not in (None, in_path.number)


def _step_of_the_path(sample: FirstRecords) -> list[int] | None:
    """Take the step from the path if the records all have one step, and so do those of the files numbered alike."""
    source, constant = sample.source, sample.records[0].step
    in_path = step_in_path(source.path, sample.layout)
    assert in_path
    if any(record.step != constant for record in sample.records) or _is_one_of_many_steps(source, constant):
        return None
    siblings = _siblings(in_path.before, in_path.after, os.stat(os.path.dirname(in_path.before)).st_mtime_ns)
    others = [path for path in dict.fromkeys([*siblings[:1], *siblings[-1:]]) if path != source.path]
    if any(_first_step(path, sample) != constant for path in others):
        return None
    is_placeholder = constant in _PLACEHOLDERS
    if _is_bare_number(in_path):  # As shards are numbered too
        numbers = [path[len(in_path.before) : -len(in_path.after)] for path in siblings]
        may_be_shards = numbers[:2] == ["0", "1"] or (numbers[:2] == ["1", "2"] and not is_placeholder)
        if may_be_shards or not others:
            return None
    elif not (others or (is_placeholder and in_path.number > 1 and os.sep not in in_path.after)):
        return None
    if any(record.step != constant for record in sample.read_all()):
        return None
    source.note(f"the records all say step {constant}, so the number in the path is taken; --map step=KEY overrules")
    return [in_path.number]


def _is_bare_number(in_path: PathStep) -> bool:
    return in_path.before.endswith(os.sep)


def _is_one_of_many_steps(source: Source, step: int | None) -> bool:
    """Whether the file is one of several named for their steps, so that its folder only says where the run began."""
    own, _, suffix = source.name.partition(".")
    return own == str(step) and len(glob.glob(f"{glob.escape(source.beside('.'))}/[0-9]*.{suffix}*")) > 1


@lru_cache(maxsize=16)
def _siblings(before: str, after: str, folder_changed_at: int) -> list[str]:
    paths = glob.glob(f"{glob.escape(before)}[0-9]*{glob.escape(after)}")
    return sorted((path for path in paths if path[len(before) : -len(after)].isdigit()), key=natural_key)


def _first_step(path: str, sample: FirstRecords) -> int | None:
    other = sample.source.afresh(path)
    with suppress(OSError, ValueError, NotRolloutsError):
        for value in other.values_from_start():
            contents = Converter(sample.layout, other).convert(value).contents
            return next((content.step for content in contents if isinstance(content, Record)), None)
    return None


def _take_step(record: Record, step: list[int], _: Source) -> None:
    record.extra.setdefault("step", record.step)
    [record.step] = step


def _key_with_a_step(sample: FirstRecords) -> str | None:
    for key in _keys_of_names(sample):
        if any(step_in_name(dig(record.extra, key)) is not None for record in sample.records):
            sample.source.note(f"the records have no step, so the number in '{key}' is taken; --step N overrules")
            return key
    return None


def _keys_of_names(sample: FirstRecords) -> list[str]:
    first = sample.records[0]
    may_guess = first.step is None and not first.exported and "step" not in sample.source.mapping
    return [key for key in run_keys_among(sample.layout, first.extra) if dig(first.extra, key)] if may_guess else []


def _take_step_from_name(record: Record, key: str, _: Source) -> None:
    if record.step is None:
        record.step = step_in_name(dig(record.extra, key))


STEP_IN_NAME = Guess("step_in_name", _keys_of_names, _key_with_a_step, _take_step_from_name)
CONSTANT_STEP = Guess("path_step", _differs_from_the_path, _step_of_the_path, _take_step)
