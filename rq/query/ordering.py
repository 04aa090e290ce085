"""List a selection's entries in order, without holding the database while the caller works."""

from array import array
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from typing import NamedTuple

import orjson

from rq.core.errors import QueryError
from rq.core.values import comma_separated, natural_key
from rq.query.selection import Selection
from rq.store.connection import IN_LIST, Connection
from rq.store.record import temporary_refs


class Order(NamedTuple):
    sort: str | None = None  # Names with commas between; a minus in front reverses one
    limit: int | None = None
    sample: int | None = None
    seed: int | None = None

    def sort_keys(self) -> list[tuple[str, bool]]:
        """Each name, and whether it is descending."""
        return [(name.lstrip("+-"), name.startswith("-")) for name in comma_separated(self.sort or "")]

    def checked(self) -> "Order":
        if (self.limit or 0) < 0 or (self.sample is not None and self.sample < 1):
            raise QueryError("limit can't be negative, and sample must be at least 1")
        return self

    def chosen_places(self, count: int) -> list[int]:
        """Which of so many rows are in the sample."""
        import random

        return sorted(random.Random(self.seed).sample(range(count), min(count, self.sample or count)))


def in_file_order(db: Connection, refs: str) -> list[int]:
    """Entries of one step, by file and position. Within a file, refs rise with the position."""
    files = db.execute(
        f"SELECT (SELECT path FROM files WHERE ref = file), file, group_concat(ref) FROM entries WHERE ref {IN_LIST}"
        " GROUP BY +file",
        [refs],
    ).fetchall()
    files.sort(key=lambda row: (natural_key(row[0]), row[1]))
    return [ref for _, _, of_file in files for ref in sorted(orjson.loads(f"[{of_file}]"))]


def ordered_refs(selection: Selection, order: Order) -> Generator[int, None, None]:
    """Call inside a snapshot, which fixes the candidates; iterate after it."""
    candidates: Iterable[int]
    if order.sort or selection.is_ranked:
        candidates = _sorted(selection, order)
        count = len(candidates)
    else:
        listed, count = selection.candidates()
        candidates = chain.from_iterable(in_file_order(selection.db, refs) for _, refs in listed)
    return _taken(selection.scanned(candidates, count), order)


def _taken(batches: Generator[list[int], None, None], order: Order) -> Generator[int, None, None]:
    with closing(batches):
        refs: Iterator[int] = chain.from_iterable(batches)
        if order.sample:
            everything = array("q", refs)
            refs = (everything[place] for place in order.chosen_places(len(everything)))
        yield from islice(refs, order.limit or None)


def _sorted(selection: Selection, order: Order) -> "array[int]":
    db, condition = selection.db, selection.condition
    keys = [
        f"{selection.names.sort_key(name)} {'DESC' if is_descending else 'ASC'} NULLS LAST"
        for name, is_descending in order.sort_keys()
    ] or [f"(SELECT rank FROM {selection.hits} WHERE ref = e.ref)"]
    files = sorted(db.execute("SELECT ref, path FROM files"), key=lambda row: natural_key(row[1]))
    for column, refs in (("step", [step.ref for step in selection.steps]), ("file", [ref for ref, _ in files])):
        table = temporary_refs(db)
        db.executemany(f"INSERT INTO {table} (rank, ref) VALUES (?, ?)", enumerate(refs))
        keys.append(f"(SELECT rank FROM {table} WHERE ref = e.{column})")
    limit = -1 if selection.scans or order.sample else order.limit or -1
    rows = db.execute(
        f"SELECT e.ref FROM entries AS e WHERE {condition} ORDER BY {', '.join(keys)}, e.ref LIMIT {limit}"
    )
    return array("q", (ref for (ref,) in rows))
