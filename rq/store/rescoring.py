"""Let one reading connection see other scores.

Temporary views take the names `entries` and `groups`, so that no query needs to know of it.
"""

from itertools import groupby
from operator import itemgetter

from rq.store.connection import Connection
from rq.store.episodes import IS_ROLLOUT
from rq.store.groups import GroupScores
from rq.store.sql import in_refs
from rq.store.views import shadow_views


def rescore(db: Connection, steps: list[int], score: str) -> None:
    """Make `score`, SQL over an entry `e`, the score of these steps on this connection. Other steps then have none."""
    db.execute("CREATE TEMP TABLE new_scores (ref INTEGER PRIMARY KEY, grp INTEGER, score REAL)")
    db.execute(
        f"INSERT INTO new_scores SELECT e.ref, CASE WHEN {IS_ROLLOUT} THEN e.grp END, {score}"
        f" FROM entries AS e WHERE +e.step {in_refs(steps)}"
    )
    db.execute(f"CREATE TEMP TABLE new_groups (ref INTEGER PRIMARY KEY, {', '.join(GroupScores._fields)})")
    members = db.execute("SELECT grp, score FROM new_scores WHERE grp NOTNULL ORDER BY grp")
    db.executemany(
        f"INSERT INTO new_groups VALUES (?{', ?' * len(GroupScores._fields)})",
        ((group, *GroupScores.of(score for _, score in rows)) for group, rows in groupby(members, itemgetter(0))),
    )
    no_advantage = {"advantage": "NULL", "has_nonfinite_advantage": "NULL"}
    _shadow(db, "entries", {"score": _looked_up("new_scores", "score"), **no_advantage})
    _shadow(db, "groups", {column: _looked_up("new_groups", column) for column in GroupScores._fields})
    shadow_views(db)


def _looked_up(table: str, column: str) -> str:
    return f"(SELECT {column} FROM {table} WHERE ref = own.ref)"


def _shadow(db: Connection, table: str, replaced: dict[str, str]) -> None:
    names = db.column("SELECT name FROM pragma_table_info(?, 'main')", table)
    columns = ", ".join(f"{replaced.get(name, name)} AS {name}" for name in names)
    db.execute(f"CREATE TEMP VIEW {table} AS SELECT {columns} FROM main.{table} AS own")
