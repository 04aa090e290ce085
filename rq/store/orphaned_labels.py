"""Keep labels with their rollouts when those are read again, replaced by a better copy, or in a rewritten file.

The label of a removed row waits in the table `waiting`, through any interruption, until a new row is plainly the same
rollout. If none is, it goes on waiting.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import orjson

from rq.store.connection import Connection
from rq.store.files import KnownFile
from rq.store.sql import IN_LIST, as_list

_FACTS = """e.id, e.position, e.twin, e.output_hash, e.request_id,
    (SELECT id FROM prompts WHERE ref = e.prompt AND has_input), (SELECT step FROM steps WHERE ref = e.step)"""


class NewSource(NamedTuple):
    """The file from which the removed rollouts are expected to come back."""

    path: str
    numbering: str | None = None  # If they come from that very file

    @classmethod
    def itself(cls, file: KnownFile) -> "NewSource":
        """Expect a file's rollouts from that same file.

        They keep their positions unless what counts as a record changes.
        """
        records, limit = orjson.loads(file.cursor).get("records"), orjson.loads(file.options).get("max_record_size")
        return cls(file.path, f"{file.reader} {records} {limit}")


class _Rollout(NamedTuple):
    entry: int
    numbering: str | None
    id: str
    position: int
    twin: int | None
    output_hash: int | None
    request_id: str | None
    prompt: str | None
    step: int | None


class _MatchKey(NamedTuple):
    """One way to recognise a rollout: a key that the old and the new row share, and a further test of the pair."""

    key: Callable[[_Rollout], Hashable]  # None where a rollout has none
    agree: Callable[[_Rollout, _Rollout], bool] = lambda old, new: True


def _is_not_another(old: _Rollout, new: _Rollout) -> bool:
    """Rule out a different rollout at the same position, as when a buffer has lost a record."""
    return (
        old.output_hash == new.output_hash
        or old.request_id == new.request_id
        or not (old.request_id and new.request_id)
    )


# The surest first
_MATCH_KEYS = (
    _MatchKey(lambda r: r.numbering and (r.numbering, r.position), _is_not_another),
    _MatchKey(lambda r: r.id),
    _MatchKey(lambda r: r.twin and (r.twin, r.output_hash)),
    _MatchKey(lambda r: r.twin),
    _MatchKey(
        lambda r: r.output_hash and (r.output_hash, r.position), lambda old, new: old.prompt in (None, new.prompt)
    ),
    _MatchKey(lambda r: r.output_hash and (r.output_hash, r.prompt, r.step)),
)


def detach(db: Connection, entries: str, new_source: NewSource | None) -> None:
    """Make the labels of the entries in this SELECT wait, before those are deleted.

    Without a source they are deleted too.
    """
    if new_source is None:
        db.execute(f"DELETE FROM label_values WHERE entry IN ({entries})")
        return
    db.execute(
        f"INSERT INTO waiting SELECT e.ref, ?, (SELECT run FROM steps WHERE ref = e.step), ?, {_FACTS}"
        f" FROM entries AS e WHERE e.ref IN ({entries}) AND EXISTS (SELECT 1 FROM label_values WHERE entry = e.ref)",
        new_source,
    )


def reattach(db: Connection, file: KnownFile) -> None:
    """Give waiting labels to the matching rollouts of a file. Call this once the file has been read to its end."""
    columns = ", ".join(_Rollout._fields)
    waiting = [_Rollout(*row) for row in db.execute(f"SELECT {columns} FROM waiting WHERE heir = ?", [file.path])]
    if not waiting:
        return
    rows = db.execute(
        f"SELECT ref, ?, {_FACTS} FROM entries AS e WHERE file = ?", [NewSource.itself(file).numbering, file.ref]
    )
    present = [_Rollout(*row) for row in rows]
    for match_key in _MATCH_KEYS:
        new_refs = _new_refs(waiting, present, match_key) if waiting else {}
        # A label that was given meanwhile is the newer
        db.executemany("UPDATE OR IGNORE label_values SET entry = ?2 WHERE entry = ?1", new_refs.items())
        _drop(db, f"entry {IN_LIST}", as_list(new_refs))
        waiting = [rollout for rollout in waiting if rollout.entry not in new_refs]


def _new_refs(waiting: list[_Rollout], present: list[_Rollout], match_key: _MatchKey) -> dict[int, int]:
    """Match old refs to new ones by one key. A key that several new rows share matches none of them."""
    keys = [match_key.key(rollout) for rollout in present]
    times = Counter(keys)
    by_key = {key: rollout for key, rollout in zip(keys, present, strict=True) if key and times[key] == 1}
    pairs = ((old, by_key.get(match_key.key(old))) for old in waiting)
    return {old.entry: new.entry for old, new in pairs if new and match_key.agree(old, new)}


def reclaim(db: Connection, file: KnownFile) -> None:
    """Move labels from a rewritten file's earlier attempts to the same rollouts in the file as it is now."""
    attempts = db.column("SELECT ref FROM files WHERE path = ? AND attempt ORDER BY attempt DESC", file.path)
    labelled_steps = (
        "SELECT DISTINCT s.split, s.step FROM entries AS e JOIN steps AS s ON s.ref = e.step"
        f" WHERE e.file {IN_LIST} AND EXISTS (SELECT 1 FROM label_values WHERE entry = e.ref)"
    )
    for split, step in db.execute(labelled_steps, [as_list(attempts)]).fetchall() if attempts else ():
        new, *olds = (_contents(db, ref, split, step) for ref in (file.ref, *attempts))
        # Where both rows have a label of one name, each keeps its own
        db.executemany("UPDATE OR IGNORE label_values SET entry = ?2 WHERE entry = ?1", _same_rollouts(olds, new))


class _Content(NamedTuple):
    prompt: int
    output_hash: int | None
    request_id: str | None
    score: float | None
    extra: str

    def texts(self) -> Hashable:
        """What stays the same when only a score or a field is mended. None without an output."""
        return None if self.output_hash is None else (self.prompt, self.output_hash, self.request_id)


def _contents(db: Connection, file: int | None, split: str, step: int | None) -> dict[int, _Content]:
    in_step = "e.step IN (SELECT ref FROM steps WHERE split = ? AND step IS ?)"
    sql = f"SELECT ref, {', '.join(_Content._fields)} FROM entries AS e WHERE {in_step} AND +file = ? ORDER BY ref"
    return {ref: _Content(*content) for ref, *content in db.execute(sql, [split, step, file])}


def _same_rollouts(olds: list[dict[int, _Content]], new: dict[int, _Content]) -> list[tuple[int, int]]:
    """Pair the rows of each attempt with the new rows that are equal, or else that have only been mended.

    Where several rollouts share their texts, a row that has its equal can't be the mended form of another.
    """
    equal = [pair for old in olds for pair in _paired(old, new, tuple)]
    counts = (Counter(map(_Content.texts, rows.values())) for rows in (new, *olds))
    shared = {texts for count in counts for texts, times in count.items() if times > 1}
    taken = {ref for pair in equal if new[pair[1]].texts() in shared for ref in pair}
    left, *left_of_olds = ({ref: own for ref, own in rows.items() if ref not in taken} for rows in (new, *olds))
    return equal + [pair for old in left_of_olds for pair in _paired(old, left, _Content.texts)]


def _paired(
    old: dict[int, _Content], new: dict[int, _Content], key: Callable[[_Content], Hashable]
) -> Iterator[tuple[int, int]]:
    """Yield the refs of an old and a new row with the same key. Rows that it can't tell apart are paired in order."""
    unpaired: defaultdict[Hashable, deque[int]] = defaultdict(deque)
    for ref, content in new.items():
        unpaired[key(content)].append(ref)
    for ref, content in old.items():
        if key(content) and (alike := unpaired[key(content)]):
            yield ref, alike.popleft()


def redirect(db: Connection, old_path: str, new_path: str) -> None:
    db.execute("UPDATE waiting SET heir = ? WHERE heir = ?", [new_path, old_path])


def wait_by_content(db: Connection, file: KnownFile) -> None:
    """Prepare for a rewritten file, in which a rollout's position or twin key no longer says that it is the same.

    Labels go first to any of the file's old rollouts that were read again.
    """
    reattach(db, file)
    db.execute("UPDATE waiting SET numbering = NULL, twin = NULL WHERE heir = ?", [file.path])


def forget(db: Connection, run: str) -> None:
    _drop(db, "run = ?1 OR heir IN (SELECT path FROM files WHERE run = ?1 AND NOT attempt)", run)


def _drop(db: Connection, condition: str, parameter: object) -> None:
    db.execute(f"DELETE FROM label_values WHERE entry IN (SELECT entry FROM waiting WHERE {condition})", [parameter])
    db.execute(f"DELETE FROM waiting WHERE {condition}", [parameter])
