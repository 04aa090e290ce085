"""Find the rollouts that each row of a file of labels is about."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable
from itertools import product
from typing import Any, NamedTuple

from rq.core import jsontext
from rq.core.attempts import run_behind
from rq.core.errors import QueryError
from rq.core.report import Kind, Row
from rq.core.values import id_key
from rq.labels.request import LabelJob
from rq.query.fields.field import RECORD_FIELDS, Field
from rq.query.listing import load_records
from rq.store.record import PLACE

_SHORTEST_ID = 6
_LONG_INTEGER = re.compile("-?[1-9][0-9]{18,99}")  # Such as a hash, which `typed_value` leaves as text
# Any other key may come again in an earlier attempt, for another rollout
_SAME_IN_EVERY_ATTEMPT = {"id", "group_id", "prompt_id", "input", "run"}


def join_on_fields(job: LabelJob, on: list[str], rows: list[Row]) -> list[list[int]]:
    """For each row, list the refs of the rollouts that have its values in all these fields."""
    chosen = job.chosen._replace(with_earlier_attempts=not _SAME_IN_EVERY_ATTEMPT.isdisjoint(on))
    with job.runner.listing(chosen, job.order, on) as listing:
        fields, refs = [listing.filtered.fields.field(name) for name in on], list(listing.refs)
        refs_by_key: defaultdict[tuple[Hashable, ...], list[int]] = defaultdict(list)
        for ref, record in zip(refs, load_records(listing.filtered.db, refs, fields), strict=True):
            refs_by_key[tuple(_key(record[name]) for name in on)].append(ref)
    id_fields = [(at, field.name) for at, field in enumerate(fields) if field.kind is Kind.ID]
    ids = {name: sorted({str(key[at]) for key in refs_by_key}) for at, name in id_fields}

    def refs_of(row: Row) -> list[int]:
        choices = [_whole_id(row.get(name), ids[name]) if name in ids else _keys(row.get(name)) for name in on]
        return [ref for key in product(*choices) for ref in refs_by_key.get(key, ())]

    return list(map(refs_of, rows))


def _key(value: Any) -> Hashable:
    """Text and numbers are keys as they are. Anything else is its JSON, so that true is not 1."""
    return jsontext.dumps(value) if isinstance(value, bool | list | dict) else value


def _keys(cell: Any) -> set[Hashable]:
    """What a file's value may be in the dump, since CSV and data frames don't keep 7, 7.0 and "7" apart.

    A text in the dump must be spelled just so: "1.10" is not "1.1".
    """
    if isinstance(cell, str):
        return {cell, int(cell) if _LONG_INTEGER.fullmatch(cell) else _key(jsontext.typed_value(cell))}
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return set() if cell is None else {_key(cell), jsontext.dumps(cell)}


def _whole_id(cell: Any, ids: list[str]) -> list[str]:
    """Complete one of rq's ids, which may be cut short as tables print it. The list is empty unless just one fits."""
    prefix = "" if cell is None else id_key(jsontext.as_text(cell))
    at = bisect_left(ids, prefix)
    fitting = [whole for whole in ids[at : at + 2] if whole.startswith(prefix)]
    return fitting if len(fitting) == 1 and len(prefix) >= _SHORTEST_ID else []


class _Place(NamedTuple):
    """Where a rollout is, as the view `labels` has it."""

    run: str
    split: str | None
    file: str
    position: int
    output_hash: int | None

    @property
    def in_its_file(self) -> Hashable:
        return self.file, self.position, self.output_hash


class IdJoin:
    """Finds rollouts by ids that may come from another database.

    Where two runs have an identical file, which run has which ids depends on the order of ingest. So a row that names
    its run goes only to that run, unless --run chooses another.
    """

    def __init__(self, job: LabelJob) -> None:
        fields = [RECORD_FIELDS["id"], Field("place", Kind.JSON, PLACE, f"'[' || {PLACE} || ']'")]
        with job.runner.listing(job.chosen._replace(with_earlier_attempts=True), job.order, ["id"]) as listing:
            refs = list(listing.refs)
            records = dict(zip(refs, load_records(listing.filtered.db, refs, fields), strict=True))
        self._refs = {record["id"]: ref for ref, record in records.items()}
        self._ids = sorted(self._refs)
        self._places = {ref: _Place(*record["place"]) for ref, record in records.items()}
        self._identical: defaultdict[Hashable, list[int]] = defaultdict(list)
        for ref, place in self._places.items():
            self._identical[place.in_its_file].append(ref)
        self._is_run_chosen = bool(job.chosen.runs)

    def refs_of(self, row: Row, is_backup: bool) -> list[int]:
        by_id = [self._refs[whole] for whole in _whole_id(row.get("id"), self._ids)]
        if is_backup and row.get("place"):
            place = _parsed_place(row["place"])
        elif by_id and row.get("run") is not None:
            place = self._places[by_id[0]]._replace(run=str(row["run"]), split=row.get("split"))
        else:
            return [] if is_backup and by_id and self._is_in_several_runs(by_id[0]) else by_id
        for candidates in (by_id, self._identical[place.in_its_file]):
            in_its_run = [ref for ref in candidates if self._is_in_run(ref, place)]
            if len(in_its_run) == 1:
                return in_its_run
        return []

    def _is_in_run(self, ref: int, wanted: _Place) -> bool:
        place = self._places[ref]
        is_named = self._is_run_chosen or run_behind(place.run) == run_behind(wanted.run)
        return is_named and wanted.split in (None, place.split)

    def _is_in_several_runs(self, ref: int) -> bool:
        identical = self._identical[self._places[ref].in_its_file]
        return len({run_behind(self._places[own].run) for own in identical}) > 1


def _parsed_place(cell: object) -> _Place:
    try:
        run, split, file, position, output_hash = jsontext.loads(jsontext.as_text(cell))
        return _Place(str(run), str(split), str(file), int(position), output_hash and int(output_hash))
    except (ValueError, TypeError):
        raise QueryError(f"{cell} is no place as rq writes them in a backup of labels") from None
