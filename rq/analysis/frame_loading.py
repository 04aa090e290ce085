"""Load selections into a frame."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import orjson

from rq.analysis.field_survey import MOST_VALUES, FieldSurvey
from rq.analysis.frame import Frame, Slices
from rq.analysis.inference.arrays import Floats, Integers
from rq.query.columns import SCORE
from rq.query.parallel_steps import StepJob, run_step_jobs
from rq.query.selection import Selection
from rq.query.slicing import Key, Slicing
from rq.store.columns import Columns, as_json_value, read_columns, slices_of_episodes
from rq.store.groups import unreliable_groups
from rq.store.texts import canonical_prompts

Coder = defaultdict[Key, int]


def load_frame(selections: Sequence[Selection], fields: FieldSurvey, kept: Slicing | None = None) -> Frame:
    """Load these fields of the rollouts. A field with one value or with many gives no slices, unless it is `kept`."""
    db = selections[0].db
    coders: list[Coder] = [defaultdict(count().__next__) for _ in fields.texts]
    parts, steps, refs, groups, prompts, scores, *others = _load(selections, fields, kept, coders)
    groups[np.isin(groups, unreliable_groups(db))] = 0
    pairs = zip(fields.numbers, others, strict=False)
    numbers = {field.name: array for field, array in pairs if not np.isnan(array).all()}
    frame = Frame(db, refs, parts, steps, groups, _replaced(prompts, canonical_prompts(db)), scores, numbers, [])
    # Each with the SQL of its key
    candidates = [
        (Slices(slicing, list(coder), codes), _text_key(slicing, kept))
        for slicing, coder, codes in zip(fields.texts, coders, others[len(fields.numbers) :], strict=True)
    ]
    for field in fields.numbers:
        if field.name in numbers and field.name not in fields.unsliced and not (kept and kept.field.name == field.name):
            candidates += [(own, field.number) for own in _of_few_numbers(Slicing(field), numbers[field.name])]
    for slices, key in candidates:
        if selections[0].has_episodes:
            slices = _with_every_row(frame, slices, key)
        if slices.slicing is kept or (
            1 < len(slices.used_codes) <= MOST_VALUES and not _names_the_prompt(frame, slices)
        ):
            frame.slices.append(slices)
    return frame


def _text_key(slicing: Slicing, kept: Slicing | None) -> str:
    return as_json_value(slicing.key) if slicing is kept else slicing.key


def _with_every_row(frame: Frame, slices: Slices, key: str) -> Slices:
    """The frame is loaded from each episode's last row. This puts episodes in the slices of all their rows."""
    places_of: defaultdict[int, list[int]] = defaultdict(list)  # Two sides may share an episode
    for place in np.flatnonzero(np.isin(frame.refs, frame.earlier_turns[1])).tolist():
        places_of[int(frame.refs[place])].append(place)
    code_of = {own: code for code, own in enumerate(slices.keys)}
    codes, placed = slices.codes.astype(np.int64), set()
    further: defaultdict[int, list[int]] = defaultdict(list)
    for ref, value in slices_of_episodes(frame.db, key, list(places_of)):
        code = code_of.setdefault(value, len(code_of))
        if ref in placed:
            further[code] += places_of[ref]
        else:
            codes[places_of[ref]] = code
            placed.add(ref)
    return Slices(slices.slicing, list(code_of), codes, dict(further))


def _names_the_prompt(frame: Frame, slices: Slices) -> bool:
    """Whether a field identifies the prompt, as a task id does. Its slices would be single prompts, and no evidence."""
    return len(slices.used_codes) > max(4, 0.7 * (frame.clusters.max() + 1)) and frame.is_trait(slices)


def _load(selections: Sequence[Selection], fields: FieldSurvey, kept: Slicing | None, coders: list[Coder]) -> list[Any]:
    numbers = [SCORE, *(field.number for field in fields.numbers)]
    texts = [_text_key(slicing, kept) for slicing in fields.texts]
    pieces: list[list[Any]] = [[] for _ in range(5 + len(numbers) + len(texts))]
    readers = [partial(read_columns, selection.includes_in_its_step, numbers, texts) for selection in selections]
    steps = [(part, step.ref) for part, selection in enumerate(selections) for step in selection.occupied_steps]
    jobs: list[StepJob[Columns]] = [(readers[part], step) for part, step in steps]
    read = run_step_jobs(selections[0].db, jobs, all(selection.is_as_stored for selection in selections))
    for (part, step), columns in zip(steps, read, strict=True):
        arrays = list(_arrays(columns, coders))
        constants = np.full(len(arrays[0]), part, np.int8), np.full(len(arrays[0]), step)
        for own, array in zip(pieces, (*constants, *arrays), strict=True):
            own.append(array)
    return [np.concatenate(pieces.pop(0)) for _ in range(len(pieces))]


def _arrays(columns: Columns, coders: list[Coder]) -> Iterator[Any]:
    yield from (np.array(orjson.loads(column), np.int64) for column in columns.refs)
    yield from (np.array(orjson.loads(column), float) for column in columns.numbers)
    for coder, column in zip(coders, columns.texts, strict=True):
        yield np.fromiter(map(coder.__getitem__, orjson.loads(column)), np.int32)


def _replaced(refs: Integers, pairs: list[tuple[int, int]]) -> Integers:
    if not pairs:
        return refs
    olds, news = np.array(sorted(pairs), np.int64).T
    places = np.searchsorted(olds, refs).clip(max=len(olds) - 1)
    return np.where(olds[places] == refs, news[places], refs)


def _of_few_numbers(slicing: Slicing, numbers: Floats) -> list[Slices]:
    if len(np.unique(numbers[:2000])) > MOST_VALUES:
        return []
    values = np.unique(numbers)
    keys: list[Key] = [None if np.isnan(value) else float(value) for value in values]
    if len(keys) > MOST_VALUES:
        return []
    return [Slices(slicing, keys, np.searchsorted(values, numbers).astype(np.int8))]
