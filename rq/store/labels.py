"""Read and write labels."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rq.store.connection import Connection
from rq.store.episodes import IS_ROLLOUT
from rq.store.record import of_group
from rq.store.sql import IN_LIST, as_list, in_refs, literal

LABELS = "(labels)"  # The key under which a record carries them to where it is drawn

# SQL over an entry `e`: a JSON array with each label's name, value as JSON, note and producer
ALL_LABELS = "(SELECT json_group_array(json_array(name, value, note, producer)) FROM label_values WHERE entry = e.ref)"


class Label(NamedTuple):
    name: str
    value: str  # JSON
    type: str  # As the summaries of `extra` spell it


class Rescored(NamedTuple):
    old: float
    new: float
    ref: int
    group: int | None
    scored_in_group: int | None


def types_by_name(db: Connection) -> dict[str, set[str]]:
    """The types of each label's values. It skips through the index, so it is quick however many labels there are."""
    found: dict[str, set[str]] = {}
    name = ""
    while name := db.value("SELECT min(name) FROM label_values WHERE name > ?", name):
        found[name], kind = set(), ""
        while kind := db.value("SELECT min(type) FROM label_values WHERE name = ? AND type > ?", name, kind):
            found[name].add(kind)
    return found


def json_sql(name: str) -> str:
    """SQL for a label's value as JSON, over an entry `e`."""
    return f"(SELECT value FROM label_values WHERE entry = e.ref AND name = {literal(name)})"


def coverage(db: Connection, name: str, steps: list[int]) -> int:
    """How many rollouts of these steps have a label."""
    rows = "label_values AS l CROSS JOIN entries AS e ON e.ref = l.entry"
    return int(
        db.value(f"SELECT count(*) FROM {rows} WHERE name = ? AND +step {in_refs(steps)} AND {IS_ROLLOUT}", name)
    )


def counts(db: Connection, among: str) -> Iterator[tuple[str, str, int]]:
    """Count the labels of the entries `e` for which `among` holds, by name and producer."""
    rows = "label_values AS l CROSS JOIN entries AS e ON e.ref = l.entry"
    sql = f"SELECT l.name, l.producer, count(*) FROM {rows} WHERE {among} GROUP BY +l.name, 2 ORDER BY 1, 3 DESC, 2"
    return db.execute(sql)


def count_waiting(db: Connection) -> int:
    sql = "SELECT count(*) FROM label_values WHERE entry IN (SELECT entry FROM waiting)"
    return int(db.value(sql))


def holders(db: Connection, name: str) -> set[int]:
    """The entries that have the label NAME, or any label NAME.KEY."""
    sql = f"SELECT entry FROM label_values WHERE {_with_its_keys('name')}"
    return set(db.column(sql, name))


def rescored(db: Connection, name: str, refs: list[int]) -> Iterator[Rescored]:
    """Yield, by group, those of these rollouts that have both a score and a number for this label."""
    rows = "entries AS e CROSS JOIN label_values AS l ON l.entry = e.ref AND l.name = ?"
    have_both = f"e.score NOTNULL AND l.type IN ('number', 'boolean') AND {IS_ROLLOUT}"
    columns = f"e.score, json_extract(l.value, '$'), e.ref, {of_group('ref')}, {of_group('scored')}"
    sql = f"SELECT {columns} FROM {rows} WHERE e.ref {IN_LIST} AND {have_both} ORDER BY +e.grp"
    return map(Rescored._make, db.execute(sql, [name, as_list(refs)]))


def remove(db: Connection, name: str, entries: Iterable[int]) -> int:
    """Remove the label NAME and every NAME.KEY from these entries. Returns how many entries had any."""
    where = f"entry IN (SELECT value FROM json_each(?2)) AND {_with_its_keys('+name')}"
    parameters = name, as_list(entries)
    count = int(db.value(f"SELECT count(DISTINCT entry) FROM label_values WHERE {where}", *parameters))
    db.execute(f"DELETE FROM label_values WHERE {where}", parameters)
    return count


def add(db: Connection, rows: Iterable[tuple[int, Label, str | None, str]]) -> None:
    """Store labels, replacing any of the same name. Each row is an existing entry, a label, a note and a producer."""
    values = ((entry, *label, note, producer) for entry, label, note, producer in rows)
    db.executemany("REPLACE INTO label_values VALUES (?, ?, ?, ?, ?, ?)", values)


def _with_its_keys(name: str) -> str:
    """SQL for whether a name is the first parameter, or that followed by a dot. A slash sorts right after the dot."""
    return f"({name} = ?1 OR {name} > ?1 || '.' AND {name} < ?1 || '/')"
