"""Store the data sets of --dataset, and join each run's prompts to their rows."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import orjson

from rq.core import jsontext
from rq.core.errors import IngestError
from rq.core.report import Row
from rq.core.wording import listing
from rq.formats.source import Source
from rq.formats.training_sets import MEDIA_COLUMNS, checksum_of, ground_truth_in, prompt_in, rows_of
from rq.ingest.discovery import locate
from rq.ingest.row_matching import Delimiters, Messages, RowMatcher, TrainingRow, normalised
from rq.ingest.shared_ids import SampledRollout, SharedId, ids_in, rows_by_id, shared_id
from rq.ingest.summary import Joined, Summary
from rq.store import training_sets as stored
from rq.store.packed_rows import number_id
from rq.store.record import NARROW_EXTRA
from rq.store.session import WriteSession
from rq.store.sql import literal
from rq.store.summaries.fields import MOST_FIELDS, MOST_KEYS, KeyPath, types_of
from rq.store.training_sets import RowField, StoredRow

_LONG_VALUE = 200  # Characters
_ROWS_AT_ONCE, _SAMPLED_PROMPTS, _SAMPLED_ROLLOUTS = 2000, 24, 200


class TrainingSetJoiner:
    def __init__(self, session: WriteSession, names: Sequence[str]) -> None:
        """Store the named data sets, before any dump is read, so that a mistake costs no time."""
        self._session, self._db = session, session.db
        self._given = list(dict.fromkeys(map(self._load, names)))
        self.paths = {os.path.realpath(own.path) for own in stored.all_training_sets(self._db)}

    def join(self, named_runs: Iterable[str], summary: Summary) -> None:
        """Give the named runs the given data sets. Then find rows for them, and for any run that has grown."""
        uses, changed = stored.uses(self._db), {run for run, _, _ in summary.steps}
        for run in named_runs if self._given else ():
            if uses.get(run) != self._given:
                self._session.begin()
                stored.use_for(self._db, run, self._given)
                uses[run] = self._given
                changed.add(run)
        indexes: dict[tuple[int, ...], _RowIndex] = {}
        for run in sorted(changed.intersection(uses)):
            self._session.begin()
            if (key := tuple(uses[run])) not in indexes:
                indexes = {key: _RowIndex(self._session, uses[run])}
            summary.joined += indexes[key].join(run)
        if indexes:
            stored.remove_unused(self._db, kept=self._given)
        self._session.commit()

    def _load(self, name: str) -> int:
        path, checksum = locate(name), checksum_of(name)
        for known in stored.all_training_sets(self._db):
            if (known.path, known.checksum) == (path, checksum):
                return known.ref
        self._session.begin()
        ref, source = stored.add_training_set(self._db, path, checksum), Source(name, was_named=True, skips_bytes=True)
        rows = enumerate(rows_of(source))
        fields: dict[KeyPath, RowField] = {}
        can_be_matched = False
        while some := [(position, row) for position, row in islice(rows, _ROWS_AT_ONCE)]:
            stored.add_rows(self._db, ref, [_as_stored(position, row, source) for position, row in some])
            _add_fields(fields, (), [_without_media(row) for _, row in some])
            can_be_matched = can_be_matched or any(prompt_in(row) or any(ids_in(row)) for _, row in some)
        if not can_be_matched:
            columns = (
                f"Its columns: {listing(path[0] for path in fields if len(path) == 1)}" if fields else "It is empty"
            )
            raise IngestError(f"the data set {name} has no column with a prompt or an id. {columns}")
        stored.save_fields(self._db, ref, fields)
        return ref


def _without_media(row: Row) -> Row:
    return {name: value for name, value in row.items() if name not in MEDIA_COLUMNS}


def _as_stored(position: int, row: Row, source: Source) -> StoredRow:
    content = None if source.has_skipped_bytes else number_id(jsontext.dump_bytes(row))
    truth, row = ground_truth_in(row), _without_media(row)
    texts = map(jsontext.dumps, (_narrow(row), list(Messages.of(prompt_in(row))), row))
    return StoredRow(position, content, None if truth is None else jsontext.dumps(truth), *texts)


def _is_long(value: Any) -> bool:
    return isinstance(value, list | dict) or (isinstance(value, str) and len(value) > _LONG_VALUE)


def _narrow(members: Row) -> Row:
    nested = {key: _narrow(value) for key, value in members.items() if isinstance(value, dict)}
    return {key: value for key, value in members.items() if not _is_long(value)} | nested


def _add_fields(fields: dict[KeyPath, RowField], parent: KeyPath, objects: list[Row]) -> None:
    keys = dict.fromkeys(key for members in objects for key in members)
    for key in keys if len(keys) <= MOST_KEYS or not parent else ():
        values = [value for members in objects if (value := members.get(key)) is not None]
        if (path := (*parent, key)) in fields or len(fields) < MOST_FIELDS:
            before = fields.get(path, RowField(frozenset(), False))
            fields[path] = RowField(before.types | types_of(values), before.is_long or any(map(_is_long, values)))
            _add_fields(fields, path, [value for value in values if isinstance(value, dict)])


class _RowIndex:
    """The rows of a run's data sets, by their questions and their ids. Of identical rows it has the first."""

    def __init__(self, session: WriteSession, training_sets: list[int]) -> None:
        self._db, self._files = session.db, len(training_sets)
        distinct: dict[tuple[int | None, int], tuple[TrainingRow, Row]] = {}
        for ref, content, truth, narrow, messages in stored.rows_to_match(self._db, training_sets):
            if (key := (content, ref if content is None else 0)) not in distinct:
                row = TrainingRow(ref, truth, Messages(*orjson.loads(messages)), has_media=content is None)
                distinct[key] = row, jsontext.loads(narrow)
        self._matcher = RowMatcher(row for row, _ in distinct.values())
        self._by_id = rows_by_id(distinct.values())

    def join(self, run: str) -> Iterator[Joined]:
        """Find a row for each of a run's prompts that has none yet."""
        splits = stored.steps_by_split(self._db, run)
        samples = {split: stored.sample_of_prompts(self._db, own, _SAMPLED_PROMPTS) for split, own in splits.items()}
        delimiters = {split: self._matcher.delimiters_in(prompts) for split, prompts in samples.items()}
        for split, steps in splits.items():
            # A validation set counts its rows from 0 too, so with one file a number means a row of the training split
            has_own_numbers = split == "train" or len(splits) == 1 or self._files > 1
            shared = self._shared_id(steps, delimiters[split])
            if shared and shared.is_a_number and not has_own_numbers:
                shared = None
            trusts_numbers = not any(delimiters.values())  # No text fits any row, so they are worded otherwise
            joined = Joined(run, split)
            self._join_steps(joined, steps, delimiters[split], shared, trusts_numbers)
            if joined.prompts:
                yield joined

    def _shared_id(self, steps: list[int], delimiters: list[Delimiters]) -> SharedId | None:
        sample = [
            SampledRollout(prompt, jsontext.loads(extra), self._matcher.rows_for(text or "", None, delimiters))
            for prompt, text, extra in stored.first_rollouts(self._db, steps, _SAMPLED_ROLLOUTS)
        ]
        return shared_id(self._by_id, sample)

    def _join_steps(
        self,
        joined: Joined,
        steps: list[int],
        delimiters: list[Delimiters],
        shared: SharedId | None,
        trusts_numbers: bool,
    ) -> None:
        id_sql = f"json_extract({NARROW_EXTRA}, {literal('$.' + '.'.join(shared.path))})" if shared else "NULL"
        matches: list[tuple[int, str]] = []
        doubtful: dict[tuple[int, int], list[TrainingRow]] = {}  # A list that comes again is walked only once
        for text, truth, value, refs in stored.unmatched_prompts(self._db, steps, id_sql):
            rows = self._matcher.rows_for(text or "", truth, delimiters)
            if shared and (by_id := _rows_with_id(shared, value, text or "", rows, trusts_numbers)):
                rows, joined.by_id = by_id, ".".join(shared.path)
            if len(rows) == 1 and not rows[0].may_have(truth):
                rows = []
            joined.count(len(rows))
            if len(rows) == 1:
                matches.append((rows[0].ref, refs))
            elif rows:
                doubtful[rows[0].ref, len(rows)] = rows
        stored.link(self._db, matches)
        stored.mark_as_maybe_drawn(self._db, {row.ref for rows in doubtful.values() for row in rows})


def _rows_with_id(
    shared: SharedId, value: object, text: str, by_text: list[TrainingRow], trusts_numbers: bool
) -> list[TrainingRow]:
    """The rows that have a rollout's id, unless its text speaks against them."""
    rows = shared.rows.get(str(value), [])
    if by_text and len(rows) >= len(by_text):  # The text tells at least as much
        return []
    if by_text:
        return [row for row in rows if row.messages.question == by_text[0].messages.question]
    if trusts_numbers or not shared.is_a_number:
        return rows
    return rows if len(rows) == 1 and rows[0].messages.question in normalised(text) else []
