"""List a filter's entries in order, without holding the database while the caller works."""

from array import array
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from typing import NamedTuple, TypedDict

from rq.core.errors import QueryError
from rq.core.values import INT64, comma_separated, natural_key
from rq.query.filtered_rows import FilteredRows
from rq.store.entries import in_file_order


class OrderKeywords(TypedDict, total=False):
    sort: str | None
    limit: int | None
    sample: int | None
    seed: int | None


class Order(NamedTuple):
    """The options --sort, --limit, --sample and --seed."""

    sort: str | None = None  # Names with commas between; a minus in front reverses one
    limit: int | None = None
    sample: int | None = None
    seed: int | None = None

    def sort_keys(self) -> list[tuple[str, bool]]:
        """Each name to sort by, and whether it is descending."""
        return [(name.lstrip("+-"), name.startswith("-")) for name in comma_separated(self.sort or "")]

    def checked(self) -> "Order":
        if self.limit is not None and not 0 <= self.limit < INT64.stop:
            raise QueryError(f"--limit takes a number of rows, or 0 for all, not {self.limit}")
        if self.sample is not None and self.sample < 1:
            raise QueryError(f"--sample takes a number of rows, 1 or more, not {self.sample}")
        return self

    def chosen_places(self, count: int) -> list[int]:
        """The places of the sampled rows, out of `count` rows."""
        import random

        return sorted(random.Random(self.seed).sample(range(count), min(count, self.sample or count)))


def ordered_refs(rows: FilteredRows, order: Order) -> Generator[int, None, None]:
    """The refs that pass, in order. Call this inside a snapshot, which fixes the candidates, and iterate after it."""
    candidates: Iterable[int]
    if order.sort or rows.is_ranked:
        candidates = _sorted(rows, order)
        count = len(candidates)
    else:
        by_step, count = rows.candidates()
        candidates = chain.from_iterable(in_file_order(rows.db, refs) for refs in by_step)
    return _taken(rows.scanned(candidates, count), order)


def _taken(batches: Generator[list[int], None, None], order: Order) -> Generator[int, None, None]:
    with closing(batches):
        refs: Iterator[int] = chain.from_iterable(batches)
        if order.sample:
            everything = array("q", refs)
            refs = (everything[place] for place in order.chosen_places(len(everything)))
        yield from islice(refs, order.limit or None)


def _sorted(rows: FilteredRows, order: Order) -> "array[int]":
    db, condition = rows.db, rows.condition
    keys = [
        f"{rows.field(name, '--sort').sort_key} {'DESC' if is_descending else 'ASC'} NULLS LAST"
        for name, is_descending in order.sort_keys()
    ] or [f"(SELECT rank FROM {rows.hits} WHERE ref = e.ref)"]
    files = sorted(db.execute("SELECT ref, path FROM files"), key=lambda row: natural_key(row[1]))
    for column, refs in (("step", [step.ref for step in rows.steps]), ("file", [ref for ref, _ in files])):
        table = db.temporary_refs()
        db.executemany(f"INSERT INTO {table} (rank, ref) VALUES (?, ?)", enumerate(refs))
        keys.append(f"(SELECT rank FROM {table} WHERE ref = e.{column})")
    limit = -1 if rows.scans or order.sample else order.limit or -1
    found = db.execute(
        f"SELECT e.ref FROM entries AS e WHERE {condition} ORDER BY {', '.join(keys)}, e.ref LIMIT {limit}"
    )
    return array("q", (ref for (ref,) in found))
