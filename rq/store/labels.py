"""Read and write labels.

A label is stored on a row. In an episode of several rows it holds for all of them, whichever row it is stored on.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rq.core.values import LARGEST_NUMBER
from rq.store.connection import Connection
from rq.store.episodes import ROLLOUT, has_episodes, rollouts_of
from rq.store.record import of_group
from rq.store.sql import IN_LIST, as_list, in_refs, literal

LABELS = "(labels)"  # The key under which a record carries them to where it is drawn

GROUND_TRUTH_LABELS = ("ground_truth", "reward_model.ground_truth")  # The second is as verl's data sets have it

# SQL over an entry `e`: the labels `l` on any row of its episode. Earlier releases may have left one on several rows
_OF_THE_EPISODE = (
    "main.entries AS own CROSS JOIN label_values AS l ON l.entry = own.ref"
    f" WHERE (own.ref = {ROLLOUT} OR own.lead = {ROLLOUT})"
)
_PLACE_IN_THE_EPISODE = "ifnull(own.turn, 0) * 1e12 + own.ref"

# The rows of the rollouts that the second parameter lists
_EVERY_ROW = (
    "SELECT value FROM json_each(?2) UNION ALL SELECT ref FROM json_each(?2) CROSS JOIN entries ON lead = value"
)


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


def is_in_use(db: Connection, name: str) -> bool:
    return bool(db.value("SELECT 1 FROM label_values WHERE name = ?", name))


def json_sql(db: Connection, name: str) -> str:
    """SQL for a label's value as JSON, over an entry `e`."""
    return column_sql(db, name, "value")


def column_sql(db: Connection, name: str, column: str) -> str:
    own = f"(SELECT {column} FROM label_values WHERE entry = e.ref AND name = {literal(name)})"
    if not has_episodes(db):
        return own
    latest = f"SELECT l.{column} FROM {_OF_THE_EPISODE} AND l.name = {literal(name)}"
    return f"(CASE WHEN e.episode ISNULL THEN {own} ELSE ({latest} ORDER BY {_PLACE_IN_THE_EPISODE} DESC) END)"


def other_question(db: Connection, name: str, question: str) -> str | None:
    """A question other than this one that a judge has answered under a label's name."""
    other: str | None = db.value("SELECT question FROM label_values WHERE name = ? AND question != ?", name, question)
    return other


def all_labels_sql(db: Connection) -> str:
    """SQL over an entry `e` for a JSON array with each label's name, value, note and producer."""
    labels = "label_values WHERE entry = e.ref"
    if has_episodes(db):
        columns = f"l.name, l.value, l.note, l.producer, max({_PLACE_IN_THE_EPISODE})"
        labels = f"(SELECT {columns} FROM {_OF_THE_EPISODE} GROUP BY l.name)"
    return f"(SELECT json_group_array(json_array(name, json(value), note, producer)) FROM {labels})"


def coverage(db: Connection, name: str, steps: list[int]) -> int:
    """How many rollouts of these steps have a label."""
    rows = "label_values AS l CROSS JOIN entries AS e ON e.ref = l.entry"
    return int(
        db.value(f"SELECT count(DISTINCT {ROLLOUT}) FROM {rows} WHERE name = ? AND +step {in_refs(steps)}", name)
    )


def counts(db: Connection, among: str) -> Iterator[tuple[str, str, int]]:
    """Count the labels of the entries `e` for which `among` holds, by name and producer."""
    rows = "label_values AS l CROSS JOIN entries AS e ON e.ref = l.entry"
    columns = f"l.name, l.producer, count(DISTINCT {ROLLOUT})"
    return db.execute(f"SELECT {columns} FROM {rows} WHERE {among} GROUP BY +l.name, 2 ORDER BY 1, 3 DESC, 2")


def count_waiting(db: Connection) -> int:
    sql = "SELECT count(*) FROM label_values WHERE entry IN (SELECT entry FROM waiting)"
    return int(db.value(sql))


def holders(db: Connection, name: str) -> set[int]:
    """The rollouts that have the label NAME, or any label NAME.KEY, even those that wait to be read again."""
    rows = "label_values AS l LEFT JOIN entries AS e ON e.ref = l.entry"
    return set(db.column(f"SELECT coalesce(e.lead, l.entry) FROM {rows} WHERE {_with_its_keys('name')}", name))


def rescored(db: Connection, name: str, refs: list[int]) -> Iterator[Rescored]:
    """Yield, by group, those of these rollouts that have both a score and a number for this label."""
    columns = f"e.score, json_extract({json_sql(db, name)}, '$'), e.ref, {of_group('ref')}, {of_group('scored')}"
    sql = f"SELECT {columns} FROM entries AS e WHERE e.ref {IN_LIST} AND e.score NOTNULL ORDER BY +e.grp"
    rows = map(Rescored._make, db.execute(sql, [as_list(refs)]))
    return (row for row in rows if isinstance(row.new, int | float) and abs(row.new) <= LARGEST_NUMBER)


def remove(db: Connection, name: str, entries: Iterable[int]) -> int:
    """Take the label NAME and every NAME.KEY off the rollouts of these rows. Returns how many rollouts had any."""
    where = f"entry IN ({_EVERY_ROW}) AND {_with_its_keys('+name')}"
    parameters = name, as_list(rollouts_of(db, list(entries)))
    rollout = "coalesce((SELECT lead FROM entries WHERE ref = entry), entry)" if has_episodes(db) else "entry"
    count = int(db.value(f"SELECT count(DISTINCT {rollout}) FROM label_values WHERE {where}", *parameters))
    db.execute(f"DELETE FROM label_values WHERE {where}", parameters)
    return count


def add(db: Connection, rows: list[tuple[int, Label, str | None, str, str | None]]) -> None:
    """Store labels in place of any of the same name.

    Each row is an existing entry, a label, a note, a producer, and any question that a judge was asked.
    """
    if has_episodes(db):
        by_name: defaultdict[str, list[int]] = defaultdict(list)
        for entry, label, *_ in rows:
            by_name[label.name].append(entry)
        for name, entries in by_name.items():
            rollouts = as_list(rollouts_of(db, entries))
            db.execute(f"DELETE FROM label_values WHERE +name = ?1 AND entry IN ({_EVERY_ROW})", [name, rollouts])
    values = ((entry, *label, *about) for entry, label, *about in rows)
    db.executemany("REPLACE INTO label_values VALUES (?, ?, ?, ?, ?, ?, ?)", values)


def _with_its_keys(name: str) -> str:
    """SQL for whether a name is the first parameter, or that followed by a dot. A slash sorts right after the dot."""
    return f"({name} = ?1 OR {name} > ?1 || '.' AND {name} < ?1 || '/')"
